from tests.entries import hosts
from tests.stacks.synthesis import permissions, synthesised


def test_a_host_is_told_the_name_of_its_keys_secret_and_may_read_only_that(tmp_path):
    assembly = synthesised(tmp_path, services={"keyed": hosts(api_keys="prod/keys")})
    [arn] = permissions(assembly["keyed"])["secretsmanager:GetSecretValue"]
    assert arn.endswith(":secret:prod/keys-??????")
    assert assembly.container("keyed").variables["RAYDOCK_SECRET_RAYDOCK_API_KEYS"] == "prod/keys"

"""What would leave a service open, or give its keys away, is found before a deploy."""

import pytest

from tests.raydock.checks.test_codes import HOST, IMAGE
from tests.raydock.terminal import raydock
from tests.samples import CONFIG, service_with

KEYED = f"{HOST}    api_keys: prod/keys\n    "
GRPC = "grpc_options: {grpc_servicer_functions: [a.add_to_server]}\n"


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"environment": service_with("api_keys: prod/keys")}, "authenticates each call with IAM"),
        ({"environment": KEYED + IMAGE}, "api_keys needs Raydock's runtime"),
        ({"environment": KEYED, "config": GRPC + CONFIG}, "gRPC goes to Serve's own proxy"),
        ({"environment": KEYED + "env: {RAY_SERVE_ENABLE_HA_PROXY: 1}"}, "without an API key"),
        ({"environment": HOST + "    env: {RAYDOCK_API_KEYS: sk-1}"}, "secret in `api_keys`"),
        ({"environment": HOST + "    secrets: {RAYDOCK_API_KEYS: a}"}, "secret in `api_keys`"),
        ({"environment": HOST + "    api_keys: [sk-1]"}, "api_keys"),
    ],
)
def test_keys_that_would_not_guard_the_service_are_refused(project, edit, said):
    project(**edit)
    shown = raydock("check", "dev")
    assert shown.status == 1
    assert said in shown.text + shown.err


def test_a_key_in_place_of_its_secrets_name_is_a_warning_that_does_not_quote_it(project):
    project(environment=KEYED.replace("prod/keys", "ab12" * 16))
    shown = raydock("check", "dev")
    assert ("looks like a key" in shown.text, "ab12" in shown.text) == (True, False)


def test_keys_on_a_private_network_have_no_finding(project):
    project(environment=KEYED + "allow_from: [10.0.0.0/8]")
    assert raydock("check", "dev", "--strict").status == 0

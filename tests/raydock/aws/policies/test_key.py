import json
from fnmatch import fnmatchcase

import pytest

from raydock.aws.policies.key import key_statements
from tests.entries import KEY, endpoint, environment_in, hosts
from tests.raydock.terminal import raydock

JOB = {"package": "llm", "instance_type": "g6.xlarge"}


def by_sid(root, **keys):
    return {each["Sid"]: each for each in key_statements(environment_in(root, kms_key=KEY, **keys))}


def test_cloudwatch_logs_is_admitted_for_the_environments_log_groups_alone(tmp_path):
    entries = {"services": {"api": endpoint(), "web": hosts()}, "jobs": {"llm": JOB}}
    statement = by_sid(tmp_path, **entries)["RaydockLogs"]
    assert statement["Principal"] == {"Service": "logs.us-west-2.amazonaws.com"}

    def admitted(environment, name):
        arn = f"arn:aws:logs:us-west-2:111122223333:log-group:{environment.log_group_name(name)}"
        [patterns] = statement["Condition"]["ArnLike"].values()
        return any(fnmatchcase(arn, pattern) for pattern in patterns)

    for name in ("api", "web", "llm", "images"):
        assert admitted(environment_in(tmp_path, **entries), name)
        assert not admitted(environment_in(tmp_path, name="other", **entries), name)


@pytest.mark.parametrize(
    ("keys", "disks"),
    [
        ({"services": {"api": endpoint()}}, set()),
        ({"services": {"web": hosts()}}, {"RaydockHostDisks", "RaydockHostDisksGrants"}),
        ({"jobs": {"llm": JOB}}, {"RaydockJobDisks"}),
    ],
)
def test_disks_are_admitted_only_where_there_are_some(tmp_path, keys, disks):
    always = {"RaydockIam", "RaydockIamGrants", "RaydockLogs", "RaydockAlarms"}
    assert by_sid(tmp_path, **keys).keys() == always | disks


def test_each_statement_is_held_to_the_environments_account_and_not_the_keys(tmp_path):
    statements = by_sid(tmp_path, account="444455556666", services={"a": hosts()}, jobs={"b": JOB})
    assert all("444455556666" in json.dumps(each) for each in statements.values())
    assert "111122223333" not in json.dumps(statements)


def test_the_command_prints_json_and_says_when_there_is_no_key(tmp_path):
    file = tmp_path / "dev.yaml"
    file.write_text(f"region: us-west-2\nkms_key: {KEY}")
    assert json.loads(raydock("policy", "key", str(file)).out)[0]["Sid"] == "RaydockIam"
    file.write_text("region: us-west-2")
    shown = raydock("policy", "key", str(file))
    assert (shown.status, shown.out) == (1, b"")
    assert "dev has no kms_key" in shown.err

import pytest

from tests.entries import KEY
from tests.raydock.terminal import raydock
from tests.samples import ENVIRONMENT, service_with

ROLE = "role: arn:aws:iam::111122223333:role/models"


@pytest.mark.parametrize(
    ("environment", "status", "expected"),
    [
        (f"{ENVIRONMENT}kms_key: {KEY}", 0, "dev.yaml:7: note: the policy of kms_key must admit"),
        (service_with(ROLE), 0, "`raydock policy role dev api` prints what it needs"),
        (service_with(ROLE) + "account: '444455556666'", 1, "role is in account 111122223333"),
        (service_with("role: models"), 1, "is not a role's ARN"),
        (f"{ENVIRONMENT}kms_key: {KEY.replace('us-west-2', 'eu-west-1')}", 1, "is in eu-west-1"),
        (f"{ENVIRONMENT}kms_key: alias/models", 1, "aws kms describe-key"),
        (f"{ENVIRONMENT}kms_key: {KEY[:-36]}*", 1, "is not a key's ARN"),
        (f"{ENVIRONMENT}permissions_boundary: boundary", 1, "is not a policy's ARN"),
        (service_with("capture_percent: 0.1"), 1, "capture_percent"),
        (f"{ENVIRONMENT}request_retention_days: 0", 1, "request_retention_days"),
    ],
)
def test_a_key_or_role_gets_a_note_and_one_that_cannot_work_an_error(
    project, environment, status, expected
):
    project(environment)
    shown = raydock("check", "--strict")
    assert shown.status == status
    assert expected in shown.text

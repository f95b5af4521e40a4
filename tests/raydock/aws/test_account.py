import os

import pytest

from raydock.aws.account import Account, deploy_command
from raydock.environment import Environment
from raydock_runtime.findings import RaydockError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("aws")]


def environment(**keys):
    return Environment(name="staging", region="us-west-2", **keys)


def test_another_accounts_credentials_are_refused():
    with pytest.raises(RaydockError, match=r"in account 111122223333, .* for 123456789012"):
        Account(environment(account="111122223333"))


def test_missing_credentials_get_one_line_and_a_remedy(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    with pytest.raises(RaydockError, match=r"found no AWS credentials\n  Set AWS_PROFILE"):
        Account(environment())


def test_a_mistyped_profile_is_named(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "porduction")
    with pytest.raises(RaydockError, match="porduction"):
        Account(environment())


def test_an_undeployed_stack_gets_the_command_that_deploys_it():
    with pytest.raises(RaydockError, match="npx cdk deploy -c env=staging raydock-staging-api"):
        Account(environment()).outputs("api")


def test_a_file_outside_environments_is_deployed_by_its_path(tmp_path):
    elsewhere = environment(root=tmp_path, path=tmp_path / "my files/staging.yaml")
    assert deploy_command(elsewhere) == f"npx cdk deploy -c 'env={elsewhere.path}' --all"

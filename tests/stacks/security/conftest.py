import pytest
from cdk_nag import AwsSolutionsChecks, NIST80053R5Checks

from tests.stacks.every_kind import synthesise_with_checkers
from tests.stacks.security.example import example


@pytest.fixture(scope="session")
def secure(tmp_path_factory):
    packs = (AwsSolutionsChecks, NIST80053R5Checks)
    return synthesise_with_checkers(example(tmp_path_factory.mktemp("secure")), packs)

from pathlib import Path

import pytest

from tests.stacks.cdk_cli import docker, mock_account  # noqa: F401
from tests.stacks.every_kind import every_kind, synthesise_with_checkers
from tests.stacks.workload.built_in_account import built_in_account


def pytest_collection_modifyitems(items):
    """Importing a stack starts Node."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def assembly(tmp_path_factory):
    """Every kind of service, synthesised once, with the CDK's validator and cdk-nag looking on."""
    return synthesise_with_checkers(every_kind(tmp_path_factory.mktemp("every-kind")))


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return built_in_account(tmp_path_factory.mktemp("built"))

import subprocess
import sys
from pathlib import Path

import pytest

from tests.stacks.every_kind import every_kind, synthesise_with_checkers


@pytest.fixture(scope="session")
def assembly(tmp_path_factory):
    """Every kind of service, synthesised once, with the CDK's validator and cdk-nag looking on."""
    return synthesise_with_checkers(every_kind(tmp_path_factory.mktemp("every-kind")))


@pytest.fixture(scope="session")
def moto_url():
    command = [sys.executable, Path(__file__).with_name("mock_aws.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        # By name: the CDK CLI would put a bucket's name in front of an address.
        yield f"http://localhost:{int(server.stdout.readline())}"


@pytest.fixture
def mock_account(moto_url, monkeypatch):
    """Points boto3, and any program that a test starts, at moto."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto_url)

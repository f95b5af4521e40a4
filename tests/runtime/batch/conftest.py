import sys

import pytest

from tests.runtime.batch.chat_server import chat_server
from tests.runtime.batch.jobs import write_job


@pytest.fixture
def server():
    with chat_server() as running:
        yield running


@pytest.fixture
def package(tmp_path):
    return write_job(tmp_path / "package")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"


@pytest.fixture(autouse=True)
def _forget_the_packages_code(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    sys.modules.pop("steps", None)

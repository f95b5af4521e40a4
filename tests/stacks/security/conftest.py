import pytest

from tests.stacks.security.example import example
from tests.stacks.synthesis import assembled


@pytest.fixture(scope="session")
def secure(tmp_path_factory):
    return assembled(example(tmp_path_factory.mktemp("secure")))

import pytest

from tests.projects import package, project, write
from tests.raydock.account import aws
from tests.raydock.stubs import no_credentials, stubs
from tests.raydock.weights.stand_in_hub import hub

__all__ = ["aws", "hub", "no_credentials", "package", "project", "stubs", "write"]


@pytest.fixture
def engine(write, monkeypatch):
    """A stand-in for Docker, which runs this shell text."""

    def engine(script="exit 0"):
        program = write({"engine": f"#!/bin/sh\n{script}\n"}) / "engine"
        program.chmod(0o755)
        monkeypatch.setenv("CDK_DOCKER", str(program))
        monkeypatch.delenv("RAYDOCK_CA_BUNDLE", raising=False)

    return engine

"""botocore's Stubber on each client of a command, for the services and refusals that moto lacks."""

from functools import cache

import boto3
import pytest
from botocore.stub import Stubber

from raydock.aws.clients import Clients

DENIED, THROTTLED = "AccessDeniedException", "ThrottlingException"


@cache
def session():
    """One for all tests, since a session reads each service's model anew."""
    return boto3.Session(region_name="us-west-2")


class Stubs:
    """Clients whose every call must have been expected."""

    def __init__(self):
        self._stubbers, self.regions = {}, {}

    def __call__(self, service, region=None):
        self.regions[service] = region
        return self._stubber(service).client

    def _stubber(self, service):
        if service not in self._stubbers:
            self._stubbers[service] = Stubber(Clients(session())(service))
            self._stubbers[service].activate()
        return self._stubbers[service]

    def reply(self, service, call, reply, expected=None):
        """A string is an error's code, and after a colon its message."""
        if isinstance(reply, str):
            code, _, message = reply.partition(": ")
            self._stubber(service).add_client_error(call, code, message, expected_params=expected)
        else:
            self._stubber(service).add_response(call, reply, expected)

    def assert_all_used(self):
        for stubber in self._stubbers.values():
            stubber.assert_no_pending_responses()


@pytest.fixture
def stubs(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    stubs = Stubs()
    yield stubs
    stubs.assert_all_used()


@pytest.fixture
def no_credentials(tmp_path, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_WEB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"):
        monkeypatch.delenv(name, raising=False)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))

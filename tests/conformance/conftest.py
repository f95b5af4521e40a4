"""Runs each scenario on Raydock and on `serve run`, with the CONFIG of the scenario's module."""

import pytest

from tests.conformance.server import start

SIDES = [
    pytest.param("raydock", marks=pytest.mark.slow),
    pytest.param("serve", marks=[pytest.mark.slow, pytest.mark.stock]),
]


@pytest.fixture(scope="module", params=SIDES)
def shared_server(request, tmp_path_factory):
    with start(request.param, request.module.CONFIG, tmp_path_factory.mktemp("serve")) as server:
        yield server


@pytest.fixture
def server(shared_server):
    yield shared_server
    shared_server.hang_up_all()

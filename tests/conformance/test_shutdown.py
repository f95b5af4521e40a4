"""Ctrl-C while a request runs. Each side's server ends here, so this module has one scenario."""

import signal
import time
from contextlib import nullcontext

import pytest

from tests.conformance.server import application
from tests.runtime.harness import PATIENCE_S

CONFIG = {"applications": [application("single", max_ongoing_requests=1)]}


def test_running_and_waiting_requests_are_answered_before_the_server_ends(server):
    running, waiting = server.hold("/single"), server.send("/single")
    server.settle()
    server.runtime.process.send_signal(signal.SIGINT)
    time.sleep(3)
    running.release()
    with server.differs(serve=pytest.raises(ConnectionError), raydock=nullcontext()):
        assert (running.status, waiting.status) == (200, 200)
    assert server.runtime.process.wait(PATIENCE_S) == 0
    deleted = (server.events / f"deleted.{running.pid}").exists()
    assert deleted == server.differs(serve=True, raydock=False)

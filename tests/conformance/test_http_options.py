"""The keys of `http_options`. Every scenario here and elsewhere uses `host` and `port`."""

import http.client
from contextlib import nullcontext

import pytest
from websockets.exceptions import ConnectionClosed

from tests.conformance.server import LARGE, application
from tests.runtime.harness import eventually

TIMEOUT_S = 2
CONFIG = {
    "http_options": {
        "root_path": "/behind",
        "request_timeout_s": TIMEOUT_S,
        "keep_alive_timeout_s": 1,
    },
    "applications": [
        application("single", max_ongoing_requests=1),
        application("slow", max_ongoing_requests=1),
        application("stuck", max_ongoing_requests=1),
        application("api", "api", "Api"),
    ],
}


def timed_out(server):
    return server.differs(serve=408, raydock=504)


def test_root_path_goes_before_the_route_prefix(server):
    scope = server.client.get("/api/scope/x").json()
    assert (scope["root_path"], scope["path"]) == ("/behind/api", "/behind/api/scope/x")


def test_an_idle_connection_is_closed_after_the_keep_alive_timeout(server):
    call = server.send("/single")
    assert call.json()
    call.socket.settimeout(30)
    assert call.socket.recv(1) == b""


@pytest.mark.parametrize("body", [b"{}", LARGE], ids=["small", "large"])
def test_the_request_timeout_cancels_the_handler_and_frees_its_slot(server, body):
    call = server.hold("/single", body=body)
    assert call.status == timed_out(server)
    call.wait_for("cancelled")
    assert server.send("/single").status == 200


def test_the_request_timeout_counts_waiting_and_running_together(server):
    first, second = server.hold("/single"), server.send("/single", hold=1)
    server.settle(0.6 * TIMEOUT_S)
    first.release()
    server.settle(0.7 * TIMEOUT_S)
    eventually(lambda: second.answered or second.release().noted("started"))
    assert second.status == timed_out(server)
    assert server.send("/single").status == 200


def test_a_request_that_times_out_while_waiting_does_not_run(server):
    first = server.send("/single", stream=1, tick=1)
    first.wait_for("started")
    if server.differs(serve=True, raydock=False):
        # There the stream's own time would be up first.
        late = server.send("/single", headers={"x-request-timeout-seconds": "0.5"})
    else:
        late = server.send("/single")
    assert late.status == timed_out(server)
    first.release()
    assert late.name not in server.send("/single").json()["order"]


def test_a_silent_stream_is_cut_at_the_request_timeout(server):
    call = server.send("/single", stream=1)
    assert call.response.readline() == b"first\n"
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        call.response.read()
    assert call.wait_for("cancelled")


def test_a_stream_that_keeps_sending_may_outlast_the_request_timeout(server):
    call = server.send("/single", stream=1, tick=1)
    server.settle(TIMEOUT_S + 1)
    assert call.release().wait_for(server.differs(serve="cancelled", raydock="finished"))


def test_a_websocket_may_outlast_the_request_timeout(server):
    with server.websocket("/api/socket") as websocket:
        server.settle(TIMEOUT_S + 1)
        with server.differs(serve=pytest.raises(ConnectionClosed), raydock=nullcontext()):
            websocket.send("still here")
            assert websocket.recv() == "still here"


def test_a_replica_that_answers_between_its_timeouts_is_kept(server):
    replicas = server.replicas("slow")
    for _ in range(4):
        assert server.send("/slow", hold=1).status == timed_out(server)
        assert {server.send("/slow").json()["pid"]} == replicas


def test_a_replica_that_lets_every_request_time_out_is_replaced(server):
    [stuck] = server.replicas("stuck")
    statuses = [server.send("/stuck", hold=1).lost for _ in range(4)]
    assert statuses[:2] == [timed_out(server)] * 2
    answered = eventually(lambda: (call := server.send("/stuck")).lost == 200 and call)
    assert (answered.pid == stuck) == server.differs(serve=True, raydock=False)

"""Callers who hang up, set their own time limit, or never finish sending."""

import socket

import pytest

from tests.conformance.server import LARGE, application

CONFIG = {
    "applications": [
        application("single", max_ongoing_requests=1),
        application("composed", "composed"),
        application("api", "api", "Api"),
    ]
}
either_size = pytest.mark.parametrize("body", [b"{}", LARGE], ids=["small", "large"])


@either_size
@pytest.mark.parametrize("path", ["/single", "/composed"])
def test_a_hang_up_cancels_the_handler_and_what_it_has_called(server, path, body):
    call = server.hold(path, body=body)
    call.hang_up()
    call.wait_for("cancelled")
    assert server.send(path).status == 200


def test_a_handler_that_blocks_is_not_joined_by_another_when_its_caller_hangs_up(server):
    blocked = server.send("/single", block=1)
    blocked.wait_for("started")
    blocked.hang_up()
    following = server.send("/single")
    server.settle()
    assert not following.noted("started")
    blocked.release()
    assert following.json()["most_running"] == 1


@pytest.mark.parametrize("hangs_up", [False, True])
def test_a_background_task_runs_on_after_the_response(server, hangs_up):
    call = server.send("/api/later")
    call.wait_for("started")
    assert call.json() is None
    if hangs_up:
        call.hang_up()
    server.settle()
    assert call.release().wait_for("finished")


def test_a_callers_own_timeout_cancels_its_handler(server):
    call = server.hold("/single", headers={"x-request-timeout-seconds": "2"})
    assert call.status == 408
    assert call.wait_for("cancelled")


def test_a_callers_own_timeout_takes_its_request_out_of_the_queue(server):
    first = server.hold("/single")
    late = server.send("/single", headers={"x-request-timeout-seconds": "0.5"})
    assert late.status == 408
    server.settle()
    first.release()
    assert late.name not in server.send("/single").json()["order"]


@pytest.mark.parametrize("value", ["0", "-1", "soon", "nan", "inf", "1e30"])
def test_a_callers_timeout_that_is_no_limit_is_served(server, value):
    assert server.send("/single", headers={"x-request-timeout-seconds": value}).status == 200


def test_a_caller_cannot_leave_its_request_running_after_a_hang_up(server):
    call = server.hold("/single", headers={"x-request-disconnect-disabled": "?1"})
    call.hang_up()
    server.settle()
    assert call.release().wait_for(server.differs(serve="finished", raydock="cancelled"))


@pytest.mark.parametrize("sent", [b"", LARGE], ids=["nothing", "much"])
def test_a_stalled_upload_holds_no_slot(server, sent):
    head = b"POST /single HTTP/1.1\r\nhost: x\r\ncontent-length: 1000000\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as stalled:
        stalled.sendall(head + sent)
        server.settle()
        call = server.send("/single")
        if server.differs(serve=True, raydock=False):
            server.settle()
            assert not call.answered
            stalled.close()
        assert call.status == 200

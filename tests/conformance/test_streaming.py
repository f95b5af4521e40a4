"""Streamed responses and uploads, and WebSockets."""

import http.client
import socket
from contextlib import nullcontext

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.conformance.server import LARGE, application
from tests.runtime.harness import eventually

CONFIG = {
    "applications": [
        application("single", max_ongoing_requests=1),
        application("composed", "composed"),
        application("api", "api", "Api", max_ongoing_requests=1),
    ]
}
FLOOD_MB = 200
CUT = (http.client.IncompleteRead, ConnectionError)
either_source = pytest.mark.parametrize("path", ["/single", "/composed"])


@either_source
@pytest.mark.parametrize("body", [b"{}", LARGE], ids=["small", "large"])
def test_each_part_of_a_stream_arrives_as_it_is_made(server, path, body):
    call = server.send(path, body, stream=1)
    assert call.response.readline() == b"first\n"
    assert call.release().body == b"last\n"


@either_source
def test_a_hang_up_ends_a_streams_generator(server, path):
    call = server.send(path, stream=1)
    call.response.readline()
    call.hang_up()
    assert call.wait_for("cancelled")


@either_source
def test_a_stream_that_fails_does_not_look_complete(server, path):
    call = server.send(path, stream=1, fail=1)
    assert call.response.readline() == b"first\n"
    with pytest.raises(CUT):
        call.release().response.read()


def test_a_stream_holds_its_slot_until_it_ends(server):
    stream = server.send("/single", stream=1)
    stream.response.readline()
    waiting = server.send("/single")
    server.settle()
    assert not waiting.noted("started")
    stream.release()
    assert waiting.status == 200


def test_a_stream_waits_for_a_caller_who_is_slow_to_read(server):
    call = server.send("/single", flood=FLOOD_MB)
    call.wait_for("made")
    if server.differs(serve=True, raydock=False):
        call.wait_for("finished")
    else:
        server.settle(2)
        assert call.noted("made") < FLOOD_MB / 4
    assert len(call.body) == FLOOD_MB * 2**20


def test_an_unread_stream_costs_other_callers_no_request(server):
    unread = server.send("/single", flood=FLOOD_MB)
    unread.wait_for("made")
    assert server.send("/single").status == 200
    with server.differs(serve=nullcontext(), raydock=pytest.raises(CUT)):
        assert len(unread.body) == FLOOD_MB * 2**20


def test_an_unread_response_whose_handler_has_ended_is_kept_and_holds_no_slot(server):
    unread = server.send("/single", flood=12)
    unread.wait_for("finished")
    assert server.send("/single").status == 200
    assert len(unread.body) == 12 * 2**20


def test_a_handler_starts_only_when_its_upload_is_whole(server):
    head = b"POST /single?early&name=upload HTTP/1.1\r\nhost: x\r\ncontent-length: 2\r\n\r\n"
    started = server.events / "upload.started"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(head + b"{")
        if server.differs(serve=False, raydock=True):
            server.settle()
            assert not started.exists()
            connection.sendall(b"}")
        eventually(started.exists)


def test_a_websocket_carries_text_and_bytes_in_order(server):
    messages = ["é", b"\xff\x00", LARGE * 4, *map(str, range(50))]
    with server.websocket("/api/socket", subprotocols=["chat"]) as websocket:
        assert websocket.subprotocol == "chat"
        for message in messages:
            websocket.send(message)
        assert [websocket.recv() for _ in messages] == messages


def test_a_websockets_handler_closes_it_with_its_own_code(server):
    with server.websocket("/api/socket") as websocket:
        websocket.send("goodbye")
        with pytest.raises(ConnectionClosed) as closed:
            websocket.recv()
    assert (closed.value.rcvd.code, closed.value.rcvd.reason) == (4001, "as asked")


def test_a_websockets_handler_hears_of_its_callers_leaving(server):
    with server.websocket("/api/socket?name=leaver") as websocket:
        websocket.close(4002)
    heard = server.events / "leaver.disconnected"
    eventually(heard.exists)
    assert heard.read_text() == "4002"


def test_a_websockets_handler_can_refuse_it(server):
    with pytest.raises(InvalidStatus) as refusal:
        server.websocket("/api/socket?refuse=1")
    assert refusal.value.response.status_code == 403


def test_a_websocket_holds_a_slot_while_it_is_open(server):
    with server.websocket("/api/socket"):
        waiting = server.send("/api/echo")
        server.settle()
        assert not waiting.answered
    assert waiting.status == 200

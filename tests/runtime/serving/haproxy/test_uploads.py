"""Bodies that are slow, large or many."""

import http.client

import pytest

from raydock_runtime.findings import RaydockError
from raydock_runtime.serving.relay import budget
from raydock_runtime.serving.settings import read_settings
from tests.runtime.harness import eventually
from tests.runtime.serving.haproxy.stand_ins import LARGE

CHUNKED = b"POST / HTTP/1.1\r\nhost: x\r\ntransfer-encoding: chunked\r\n\r\n"
MB = 1_000_000


def stalled_uploads(site):
    return [
        site.upload(100, 0),
        site.upload(100, 50),
        site.upload(MB, LARGE),
        site.connect(CHUNKED + b"5\r\nhello\r\n"),
        site.connect(CHUNKED + b"%x\r\n%b\r\n" % (LARGE, bytes(LARGE))),
    ]


def test_stalled_uploads_hold_no_slot_and_no_place_in_the_queue(start):
    site = start(RAYDOCK_MAX_QUEUE="2")
    site.route([site.replicas["/"].server_port], slots=1)
    uploads = stalled_uploads(site) + stalled_uploads(site)
    assert site.client.post("/other", content=bytes(LARGE)).status_code == 200
    assert site.replicas["/"].seen == ["/other"]
    uploads[2].sendall(bytes(MB - LARGE))
    assert site.read(uploads[2])[1]["size"] == MB


def test_stalled_uploads_time_out(start):
    site = start(RAYSERVE_BACKEND_TIMEOUT="0.5")
    for upload in stalled_uploads(site):
        status, body = site.read(upload)
        assert (status, "took too long to arrive" in body["error"]) == (408, True)
    assert site.replicas["/"].seen == []


@pytest.mark.parametrize("size", [*range(63_000, 66_001, 500), 3 * MB])
def test_a_body_arrives_whole_on_either_side_of_the_buffers_size(start, size):
    site = start()
    for content in (bytes(size), iter([bytes(size - 7), bytes(7)])):
        assert site.client.post("/?a=1", content=content).json()["size"] == size
    assert site.replicas["/"].seen == ["/?a=1"] * 2


@pytest.mark.parametrize("size", [10, LARGE])
def test_a_caller_who_waits_for_100_continue_gets_it(start, size):
    site = start()
    head = f"POST / HTTP/1.1\r\nhost: x\r\nexpect: 100-continue\r\ncontent-length: {size}\r\n\r\n"
    caller = site.connect(head.encode())
    assert caller.recv(4096).startswith(b"HTTP/1.1 100")
    caller.sendall(bytes(size))
    assert site.read(caller)[1]["size"] == size


@pytest.mark.parametrize("limit", [1000, MB])
@pytest.mark.parametrize(("chunked", "streamed"), [(False, "0"), (True, "0"), (True, "1")])
def test_a_body_over_the_limit_is_a_413(start, limit, chunked, streamed):
    site = start(RAYDOCK_MAX_BODY_BYTES=str(limit), RAYDOCK_STREAM_UPLOADS=streamed)

    def post(size):
        return site.client.post("/", content=iter([bytes(size)]) if chunked else bytes(size))

    assert post(limit).json()["size"] == limit
    refused = post(limit + 1)
    assert refused.status_code == 413
    assert f"{limit} bytes. RAYDOCK_MAX_BODY_BYTES" in refused.json()["error"]


def test_with_streamed_uploads_a_handler_starts_before_the_body_has_ended(start):
    site = start(RAYDOCK_STREAM_UPLOADS="1")
    caller = site.connect(CHUNKED + b"5\r\nhello\r\n")
    eventually(lambda: site.replicas["/"].seen)
    caller.sendall(b"0\r\n\r\n")
    assert site.read(caller)[1]["size"] == 5


@pytest.mark.parametrize("chunked", [False, True])
def test_bodies_past_the_budget_get_a_503_until_there_is_room(start, chunked):
    site = start(RAYDOCK_MAX_BODY_BYTES=str(30 * MB), RAYDOCK_MAX_QUEUE_BYTES=str(70 * MB))
    accepted = [*site.occupy(), site.post(size=30 * MB), site.post(size=30 * MB)]
    site.wait_for_queue(2)

    # This client sends all before it reads, and fails if the connection closes meanwhile.
    caller = http.client.HTTPConnection("127.0.0.1", site.port, timeout=60)
    caller.request("POST", "/", iter([bytes(30 * MB)]) if chunked else bytes(30 * MB))
    refused = caller.getresponse()
    assert (refused.status, refused.getheader("retry-after")) == (503, "1")
    assert b"RAYDOCK_MAX_QUEUE_BYTES" in refused.read()
    caller.close()

    accepted.append(site.post(size=10))
    site.replicas["/"].released.set()
    assert [request.result().status_code for request in accepted] == [200] * 4
    assert site.post(size=30 * MB).result().status_code == 200


def test_an_announced_size_reserves_nothing(start):
    site = start(RAYDOCK_MAX_BODY_BYTES=str(MB), RAYDOCK_MAX_QUEUE_BYTES=str(2 * MB))
    for _ in range(4):
        site.upload(MB, 100_000)
    assert site.post(size=MB).result().status_code == 200


def test_a_stalled_upload_gives_its_room_to_one_that_moves(monkeypatch):
    room, dropped = budget.Budget(100), []
    with (
        room.upload(lambda: dropped.append("whole")) as whole,
        room.upload(lambda: dropped.append("stalled")) as stalled,
        room.upload(lambda: dropped.append("moving")) as moving,
    ):
        assert room.take(whole, 50)
        assert room.take(stalled, 40)
        whole.whole = True
        monkeypatch.setattr(budget, "_STALLED_AFTER_S", 3600)
        assert not room.take(moving, 30)
        monkeypatch.setattr(budget, "_STALLED_AFTER_S", -1)
        assert room.take(moving, 30)
        assert dropped == ["stalled"]
        assert not room.take(stalled, 21)
    assert room.could_take(100)


def test_the_budget_has_room_for_the_largest_body():
    assert read_settings([], {"RAYDOCK_MAX_BODY_BYTES": str(2**31)}).max_queue_bytes == 2**31
    with pytest.raises(RaydockError, match=r"RAYDOCK_MAX_QUEUE_BYTES \(5\) has no room"):
        read_settings([], {"RAYDOCK_MAX_QUEUE_BYTES": "5"})

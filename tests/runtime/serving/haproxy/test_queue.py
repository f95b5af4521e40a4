"""Each application's one queue, for bodies that fit HAProxy's buffer and those that do not."""

from http.client import IncompleteRead

import pytest

from raydock_runtime.host.machine import free_port
from raydock_runtime.serving.haproxy import backend
from tests.runtime.harness import eventually
from tests.runtime.serving.haproxy.stand_ins import LARGE

either_size = pytest.mark.parametrize("size", [10, LARGE])


@either_size
def test_waiting_requests_go_to_a_replica_that_is_added(start, size):
    site = start()
    site.occupy()
    waiting = [site.post(size=size) for _ in range(5)]
    site.wait_for_queue(5)
    added = site.replica()
    site.route([site.replicas["/"].server_port, added.server_port], slots=1)
    assert {request.result().json()["port"] for request in waiting} == {added.server_port}


@either_size
def test_requests_wait_in_order_while_there_is_no_replica(start, size):
    site = start()
    site.route([])
    site.haproxy.placeholders.keep_alive()
    waiting = []
    for number in range(4):
        waiting.append(site.post(f"/{number}", size))
        site.wait_for_queue(number + 1)
    site.route([site.replicas["/"].server_port], slots=1)
    assert [request.result().json()["size"] for request in waiting] == [size] * 4
    assert site.replicas["/"].seen == ["/0", "/1", "/2", "/3"]


def test_a_dead_replica_takes_nothing_from_the_queue(start):
    site = start()
    [held] = site.occupy()
    waiting = [site.post() for _ in range(30)]
    site.wait_for_queue(30)
    site.route([site.replicas["/"].server_port, free_port()], slots=1)
    eventually(lambda: ",DOWN," in site.admin.ask("show stat"))
    site.replicas["/"].released.set()
    assert {request.result().status_code for request in [held, *waiting]} == {200}


@pytest.mark.parametrize("size", [10, LARGE, 20_000_000])
def test_a_caller_who_hangs_up_leaves_the_queue(start, size):
    site = start()
    [held] = site.occupy()
    caller = site.upload(size, size, "/abandoned")
    site.wait_for_queue(1)
    caller.close()
    site.wait_for_queue(0)
    site.replicas["/"].released.set()
    assert held.result().status_code == site.client.get("/after").status_code == 200
    assert site.replicas["/"].seen == ["/hold", "/after"]


@either_size
def test_a_full_queue_is_a_503_while_health_still_answers(start, size):
    site = start(RAYDOCK_MAX_QUEUE="3")
    accepted = [*site.occupy(), site.post(size=size), site.post(size=size)]
    site.wait_for_queue(2)
    refused = site.post("/fourth", size).result()
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert "RAYDOCK_MAX_QUEUE" in refused.json()["error"]
    assert site.client.get("/-/healthz").status_code == 200

    site.replicas["/"].released.set()
    assert [request.result().status_code for request in accepted] == [200] * 3
    assert "/fourth" not in site.replicas["/"].seen


@either_size
@pytest.mark.parametrize("path", ["/hold", "/queued"])
def test_no_answer_in_time_is_a_504(start, size, path):
    site = start(RAYSERVE_BACKEND_TIMEOUT="0.25")
    if path == "/queued":
        site.route([])
    response = site.post(path, size).result()
    assert response.status_code == 504
    assert "250ms. RAYSERVE_BACKEND_TIMEOUT" in response.json()["error"]


@either_size
@pytest.mark.parametrize(("replay", "status"), [("0", 502), ("1", 200)])
def test_a_request_that_may_have_run_is_replayed_only_on_request(start, size, replay, status):
    site = start(RAYDOCK_REPLAY=replay)
    crashing = site.replica(crashes=True)
    site.route([crashing.server_port])
    request = site.post("/hold", size)
    eventually(lambda: crashing.seen)
    site.route([site.replicas["/"].server_port])
    for replica in (site.replicas["/"], crashing):
        replica.released.set()
    assert request.result().status_code == status


@either_size
def test_a_request_that_kills_every_replica_runs_twice(start, size):
    site = start(RAYDOCK_REPLAY="1")
    crashing = [site.replica(crashes=True) for _ in range(5)]
    site.route([replica.server_port for replica in crashing])
    response = site.post(size=size).result()
    assert (response.status_code, "may have run" in response.json()["error"]) == (502, True)
    assert sum(len(replica.seen) for replica in crashing) == 2


@either_size
def test_a_handlers_own_502_is_not_replayed(start, size):
    site = start(RAYDOCK_REPLAY="1")
    assert site.post("/own-502", size).result().json()["size"] == size
    assert site.replicas["/"].seen == ["/own-502"]


def test_serves_proxy_gets_every_request_at_once_and_no_header_of_ours(start):
    site = start()
    site.route([], slots=None)
    held = [site.post("/hold") for _ in range(8)]
    eventually(lambda: len(site.proxy.seen) == 8)
    site.proxy.released.set()
    assert "x-raydock-arrived" not in held[0].result().json()["headers"]


def keep_looking(site, condition):
    eventually(lambda: site.haproxy.allow_for_slow_readers() or condition())


@either_size
def test_an_unread_response_does_not_keep_its_slot(start, size):
    site = start()
    site.route([site.replicas["/"].server_port], slots=1)
    slow = site.upload(size, size, "/flood")
    eventually(lambda: site.replicas["/"].seen)
    keep_looking(site, site.post().done)
    read = 0
    while read < 20_000_000:
        read += len(slow.recv(2**20))
    keep_looking(site, lambda: slots(site) == 1)


def slots(site):
    lines = site.admin.ask("show stat").splitlines()
    [line] = [line for line in lines if line.startswith(f"app0,{site.replicas['/'].server_port},")]
    return int(line.split(",")[6])


def test_past_the_limit_the_oldest_unread_response_is_cut(start, monkeypatch):
    monkeypatch.setattr(backend, "MOST_UNREAD", 2)
    site = start()
    site.route([site.replicas["/"].server_port], slots=1)
    readers = []
    for number in range(3):
        readers.append(site.upload(0, 0, "/flood"))
        keep_looking(site, lambda: len(site.replicas["/"].seen) == number + 1)  # noqa: B023
    keep_looking(site, site.post().done)
    assert sum(request.unread for request in site.admin.requests()) == 2
    with pytest.raises((IncompleteRead, ConnectionError)):
        site.read(readers[0])


@either_size
def test_stopping_finishes_what_was_accepted_and_refuses_the_rest(start, size):
    site = start()
    accepted = [*site.occupy(), site.post(size=size)]
    site.wait_for_queue(1)
    assert site.read(site.connect(b"GET /-/routes HTTP/1.1\r\nhost: x\r\n\r\n"))[0] == 200

    site.haproxy.set_state("stopping")
    assert site.client.post("/late").status_code == 503
    eventually(lambda: site.haproxy.unfinished() == 2)
    site.replicas["/"].released.set()
    assert [request.result().status_code for request in accepted] == [200, 200]
    eventually(lambda: site.haproxy.unfinished() == 0)
    site.haproxy.stop(30)
    assert site.haproxy.process.poll() == 0

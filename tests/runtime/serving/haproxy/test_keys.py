"""API keys, in the real HAProxy."""

import hashlib

import httpx
import pytest

from raydock_runtime.host.machine import free_port
from raydock_runtime.serving.api_keys import read_keys
from tests.runtime.serving.haproxy.stand_ins import LARGE

KEY, OTHER, NEW = "sk-Aa0+/=_.~*?$%&;:'x", "second-key-0123456789", "third-key-0123456789"
KEYS = {"RAYDOCK_API_KEYS": f"{KEY},{OTHER}"}
DIGEST = hashlib.sha256(KEY.encode()).hexdigest()


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_only_a_whole_key_as_a_bearer_token_gets_in(start):
    site = start(**KEYS)
    wrong = ["Bearer", KEY, f"Basic {KEY}", f"Bearer{KEY}", ""]
    near = (NEW, KEY[:-1], KEY[1:], KEY + "x", KEY.upper(), f"x,{KEY}", "*", DIGEST, DIGEST.upper())
    for value in [*wrong, *(f"Bearer {key}" for key in near)]:
        assert site.client.post("/", headers={"authorization": value}).status_code == 401, value
    assert site.replicas["/"].seen == []
    for value in (f"Bearer {KEY}", f"bearer  {KEY}", f"Bearer {OTHER}"):
        assert site.client.post("/", headers={"authorization": value}).status_code == 200, value
    # On the connection that has just carried a good key.
    refusal = site.client.post("/")
    assert (refusal.status_code, refusal.headers["www-authenticate"]) == (401, "Bearer")
    assert refusal.json()["error"]["code"] == "invalid_api_key"


@pytest.mark.parametrize(
    ("arguments", "health", "variables"),
    [
        ([], "/-/healthz", {}),
        ([], "/-/healthz", {"RAYDOCK_STREAM_UPLOADS": "1", "RAYDOCK_REPLAY": "1"}),
        (["serve"], "/ping", {}),
    ],
)
def test_every_route_but_health_needs_a_key_and_no_replica_sees_it(
    start, arguments, health, variables
):
    site = start(arguments, **KEYS, **variables)
    assert site.client.get(health).status_code == 200
    paths = {"/", "/-/routes", "/-/healthz", "/ping", "/metrics", "/v1/models", f"{health}/x"}
    for path in paths - {health}:
        for method in ("GET", "POST", "OPTIONS"):
            assert site.client.request(method, path).status_code == 401, path
    upgrade = {"connection": "upgrade", "upgrade": "websocket", "sec-websocket-key": "a" * 24}
    assert site.client.get("/", headers=upgrade).status_code == 401
    for path in ("/invocations", "/v1/chat/completions"):
        for size in (0, LARGE):
            assert site.post(path, size).result().status_code == 401
            seen = site.post(path, size, headers=bearer(KEY)).result().json()
            assert seen["size"] == size
            assert "authorization" not in map(str.lower, seen["headers"])
    assert len(site.replicas["/"].seen) == 4


def test_a_caller_with_no_key_is_refused_before_its_body_is_read(start):
    site = start(**KEYS)
    assert site.read(site.upload(LARGE, sent=0))[0] == 401
    head = b"POST / HTTP/1.1\r\nhost: x\r\ncontent-length: 9\r\nexpect: 100-continue\r\n\r\n"
    assert site.connect(head).recv(12) == b"HTTP/1.1 401"


def test_new_keys_replace_the_old_on_both_ports(start):
    port = free_port()
    site = start(**KEYS, RAYDOCK_METRICS_PORT=str(port))
    metrics = f"http://127.0.0.1:{port}/metrics"

    def admitted(url):
        return [k for k in (KEY, OTHER, NEW) if site.client.get(url, headers=bearer(k)).is_success]

    assert {httpx.get(url).status_code for url in (metrics, f"{metrics}/ray")} == {401}
    assert admitted("/") == admitted(metrics) == [KEY, OTHER]
    for keys in ([OTHER, NEW], [], [KEY]):
        site.haproxy.set_keys(read_keys("\n".join(keys)).digests)
        assert admitted("/") == admitted(metrics) == keys
        assert site.client.get("/").status_code == 401


def test_without_keys_a_handler_gets_the_authorization_header(start):
    seen = start().client.get("/", headers=bearer("its-own")).json()
    assert seen["headers"]["authorization"] == "Bearer its-own"

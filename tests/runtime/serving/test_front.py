"""The real HAProxy and its config, before plain HTTP servers that stand in for replicas."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import httpx
import pytest

from raydock_runtime.findings import RaydockError
from raydock_runtime.host.machine import free_port
from raydock_runtime.serving.haproxy import process as haproxy
from raydock_runtime.serving.haproxy.process import Front
from raydock_runtime.serving.layout import lay_out
from raydock_runtime.serving.settings import read_settings

ATTRIBUTES = "X-Amzn-SageMaker-Custom-Attributes"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def answer(self):
        if self.headers.get("transfer-encoding"):
            body = b""
            while size := int(self.rfile.readline() or "0", 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        else:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(self.path)
        if "hold" in self.path:
            self.server.holding.release()
            self.server.released.wait()
        if self.server.crashes:
            self.close_connection = True
            return
        reply = {"port": self.server.server_port, "path": self.path, "size": len(body)}
        content = json.dumps({**reply, "headers": dict(self.headers)}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(content)))
        self.send_header(ATTRIBUTES, "from=replica")
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def replica(stack):
    def start(crashes=False):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.seen, server.crashes = [], crashes
        server.holding, server.released = threading.Semaphore(0), threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.server_close)
        stack.callback(server.shutdown)
        stack.callback(server.released.set)
        return server

    return start


@pytest.fixture
def start(stack, replica, tmp_path_factory):
    def start(arguments=(), prefixes=("/",), state="healthy", port=None, **variables):
        port = str(port or free_port())
        address = {"RAY_SERVE_HTTP_PORT": port, "SAGEMAKER_BIND_TO_PORT": port}
        settings = read_settings(
            arguments, {**address, "RAY_SERVE_HTTP_HOST": "127.0.0.1", **variables}
        )
        proxy = replica()
        config = {"applications": [{"name": p, "route_prefix": p} for p in prefixes]}
        layout, _ = lay_out(settings, config, proxy_port=proxy.server_port, ray_metrics_port=1)
        front = Front(layout, settings, tmp_path_factory.mktemp("f"), "token")
        stack.callback(front.process.wait)
        stack.callback(front.process.kill)
        front.proxy, front.port = proxy, layout.port
        front.replicas = {prefix: replica() for prefix in prefixes}
        front.set_replicas({p: {r.server_port} for p, r in front.replicas.items()})
        front.set_state(state)
        front.client = stack.enter_context(httpx.Client(base_url=layout.url, timeout=10))
        return front

    return start


def hold(stack, front, count):
    pool = stack.enter_context(ThreadPoolExecutor(count))
    stack.callback(front.replicas["/"].released.set)
    held = [pool.submit(front.client.post, "/hold") for _ in range(count)]
    for _ in held:
        assert front.replicas["/"].holding.acquire(timeout=30)
    return held


@pytest.mark.parametrize(
    ("arguments", "method", "path"),
    [([], "GET", "/-/healthz"), (["serve"], "GET", "/ping"), (["serve"], "POST", "/ping")],
)
def test_health_is_200_only_in_the_healthy_state(start, arguments, method, path):
    front = start(arguments, state="starting")
    for state, status in [("starting", 503), ("healthy", 200), ("unhealthy", 503)]:
        front.set_state(state)
        response = front.client.request(method, path)
        assert (response.status_code, response.json()) == (status, {"status": state})


def test_a_request_before_the_model_has_loaded_is_told_to_retry(start):
    response = start(state="starting").client.post("/")
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert "starting" in response.json()["error"]


def test_the_longest_whole_prefix_wins(start):
    front = start(prefixes=["/", "/a", "/a/b"])
    for path, prefix in {"/": "/", "/ab": "/", "/a": "/a", "/a/bc": "/a", "/a/b/c": "/a/b"}.items():
        assert front.client.put(path).json()["port"] == front.replicas[prefix].server_port
    assert front.client.get("/-/routes").json() == {"/": "/", "/a": "/a", "/a/b": "/a/b"}


def test_an_unknown_path_is_a_json_404(start):
    response = start(prefixes=["/a"]).client.get("/b")
    assert (response.status_code, response.json()) == (404, {"error": "No application serves /b."})


@pytest.mark.parametrize("prefix", ["/a b", "/#x", "/é", "/$HOME'\"", "/x\n    bind :1", "/%[pid]"])
def test_a_prefix_stays_text_in_the_proxy_config(start, prefix):
    front = start(["serve"], prefixes=[prefix])
    assert unquote(front.client.post("/invocations").json()["path"]) == f"{prefix}/"


def test_sagemaker_headers_pass_both_ways_and_missing_types_count_as_json(start):
    front = start(["serve"])
    del front.client.headers["accept"]
    response = front.client.post("/invocations", content=b"\xff", headers={ATTRIBUTES: "a=1"})
    headers = response.json()["headers"]
    assert headers["content-type"] == headers["accept"] == "application/json"
    assert (headers[ATTRIBUTES.lower()], response.headers[ATTRIBUTES]) == ("a=1", "from=replica")

    given = {"content-type": "audio/wav", "accept": "text/csv"}
    assert (
        given.items() <= front.client.post("/invocations", headers=given).json()["headers"].items()
    )


@pytest.mark.parametrize(
    ("attributes", "path"),
    [
        ("", "/a/v1"),
        ("route=/b", "/b"),
        ("trace=1;route=/b/c.json;x=y", "/b/c.json"),
        ("trace=1, route=/b/, x=y", "/b/"),
        ("reroute=/b", "/a/v1"),
    ],
)
def test_custom_attributes_pick_the_route(start, attributes, path):
    front = start(["serve"], prefixes=["/a", "/b"], RAYDOCK_ROUTE="/a/v1")
    reply = front.client.post("/invocations", headers={ATTRIBUTES: attributes}).json()
    assert (reply["path"], reply["port"]) == (path, front.replicas[path[:2]].server_port)


def test_sagemaker_mode_reaches_application_routes_only(start):
    front = start(["serve"])
    routes = {"/-/routes": 404, "/-/healthz": 404, "/%2d/routes": 400, "/a/../b": 400, "x": 400}
    for route, status in routes.items():
        response = front.client.post("/invocations", headers={ATTRIBUTES: f"route={route}"})
        assert (route, response.status_code, "error" in response.json()) == (route, status, True)
    assert front.client.post("/").status_code == 404
    assert front.client.get("/invocations").status_code == 405
    assert front.replicas["/"].seen == front.proxy.seen == []


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_is_a_413(start, chunked):
    front = start(RAYDOCK_MAX_BODY_BYTES="1000000")

    def post(size):
        return front.client.post("/", content=iter([b"x" * size]) if chunked else b"x" * size)

    assert post(1_000_000).json()["size"] == 1_000_000
    refused = post(1_000_001)
    assert refused.status_code == 413
    assert "1000000 bytes. RAYDOCK_MAX_BODY_BYTES" in refused.json()["error"]


def test_a_full_queue_is_a_503_while_health_still_answers(stack, start):
    front = start(RAYDOCK_MAX_QUEUE="3")
    held = hold(stack, front, 3)
    refused = front.client.post("/fourth")
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert "RAYDOCK_MAX_QUEUE" in refused.json()["error"]
    assert front.client.get("/-/healthz").status_code == 200

    front.replicas["/"].released.set()
    assert [request.result().status_code for request in held] == [200] * 3
    assert "/fourth" not in front.replicas["/"].seen


def test_no_answer_by_the_deadline_is_a_504(start):
    response = start(RAYSERVE_BACKEND_TIMEOUT="0.25").client.post("/hold")
    assert response.status_code == 504
    assert "250ms. RAYSERVE_BACKEND_TIMEOUT" in response.json()["error"]


def test_a_request_that_cannot_have_run_goes_to_another_replica(start):
    front = start()
    front.set_replicas({"/": {free_port(), front.replicas["/"].server_port}})
    assert [front.client.post("/").status_code for _ in range(4)] == [200] * 4


@pytest.mark.parametrize(("replay", "statuses"), [("0", {200, 502}), ("1", {200})])
def test_a_request_that_may_have_run_is_replayed_only_on_request(start, replica, replay, statuses):
    front, crashing = start(RAYDOCK_REPLAY=replay), replica(crashes=True)
    front.set_replicas({"/": {crashing.server_port, front.replicas["/"].server_port}})
    responses = [httpx.post(front.client.base_url, content=b"x" * 50_000) for _ in range(4)]
    assert {response.status_code for response in responses} == statuses
    assert all(response.json() for response in responses)
    assert crashing.seen


def test_serves_proxy_takes_multiplexed_requests_and_those_with_no_replica(start):
    front = start()
    multiplexed = front.client.get("/", headers={"serve_multiplexed_model_id": "a"})
    assert multiplexed.json()["port"] == front.proxy.server_port
    front.set_replicas({})
    assert front.client.get("/").json()["port"] == front.proxy.server_port
    front.set_replicas({"/": {front.replicas["/"].server_port}})
    assert front.client.get("/").json()["port"] == front.replicas["/"].server_port


def test_draining_finishes_what_was_accepted_and_refuses_the_rest(stack, start):
    front = start()
    [held] = hold(stack, front, 1)
    idle = stack.enter_context(socket.create_connection(("127.0.0.1", front.port)))
    idle.sendall(b"GET / HTTP/1.1\r\nhost: x\r\n\r\n")
    assert b"200" in idle.recv(4096)

    front.set_state("stopping")
    drained = stack.enter_context(ThreadPoolExecutor()).submit(front.drain, 60)
    assert front.client.post("/late").status_code == 503
    front.replicas["/"].released.set()
    assert (held.result().status_code, drained.result()) == (200, 0)
    assert front.process.wait(30) == 0


def test_draining_counts_what_it_cuts_off(stack, start):
    front = start()
    hold(stack, front, 2)
    assert front.drain(0.1) == 2


def test_a_port_in_use_is_refused_not_shared(start):
    port = start().port
    with pytest.raises(RaydockError, match=f"could not start on 127.0.0.1:{port}"):
        start(port=port)


@pytest.mark.parametrize("switch", ["0", "1"])
def test_the_access_log_can_be_switched_on(capfd, start, switch):
    front = start(RAYDOCK_ACCESS_LOG=switch)
    front.client.get("/-/healthz")
    front.client.post("/predict?key=hidden")
    front.drain(30)
    output = capfd.readouterr().out
    assert ('POST "/predict" 200' in output) == (switch == "1")
    assert "healthz" not in output
    assert "hidden" not in output


def test_without_rays_haproxy_the_path_is_searched_or_the_remedy_given(monkeypatch, tmp_path):
    monkeypatch.setattr(haproxy.importlib.util, "find_spec", lambda _: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RaydockError, match="brew install haproxy"):
        haproxy.find_haproxy()
    (tmp_path / "haproxy").touch(0o755)
    assert haproxy.find_haproxy() == str(tmp_path / "haproxy")

"""The stand-in for SageMaker's network isolation, around a small server in place of the runtime."""

import json
import os
import socket
import sys
import urllib.request

import pytest

from raydock.local import isolation
from raydock.local.launch import Launch, running
from raydock_runtime.host.machine import LOOPBACK, free_port

SERVER = """
import json, signal, socket, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(b"")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/connect":
            with socket.socket() as probe:
                reached = probe.connect_ex(("127.0.0.1", int(body))) == 0
            body = json.dumps(reached).encode()
        self.answer(body)

    def answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def server(port):
    return Launch([sys.executable, "-c", SERVER, str(port)], os.environ, port, sagemaker=True)


def post(runtime, path, body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(runtime.url + path, body, timeout=20) as answer:
        return answer.read()


def test_it_answers_this_machine_but_reaches_nothing_on_it(tmp_path):
    if reason := isolation.why_not_isolated():
        pytest.skip(reason)
    launch = isolation.in_namespace(server(free_port()))
    with (
        socket.create_server((LOOPBACK, 0)) as outside,
        running(launch, tmp_path / "log") as inside,
    ):
        inside.wait_until_healthy(30)
        body = os.urandom(3_000_000)
        assert post(inside, "/echo", body) == body
        assert json.loads(post(inside, "/connect", b"%d" % launch.port)) is True
        assert json.loads(post(inside, "/connect", b"%d" % outside.getsockname()[1])) is False
        assert inside.stop() == 7


def test_a_container_is_called_through_a_program_that_the_engine_starts_in_it(tmp_path):
    inner = server(free_port())
    outer = Launch(inner.command, inner.environment, free_port(), sagemaker=True)
    with running(isolation.through_exec(outer, ["env"], inner.port), tmp_path / "log") as runtime:
        runtime.wait_until_healthy(30)
        assert post(runtime, "/echo", b"hello") == b"hello"


def test_what_this_machine_downloaded_earlier_is_out_of_sight(tmp_path):
    shell = {"HOME": "/home/me", "HF_HOME": "/data/hub", "TORCH_HOME": "models", "LANG": "C"}
    launch = Launch([], shell, 1, sagemaker=True)
    variables = isolation.without_caches(launch, tmp_path, {"TORCH_HOME": "models"}).environment
    assert "HF_HOME" not in variables
    assert (variables["HOME"], variables["TORCH_HOME"]) == (str(tmp_path), "models")

"""The real HAProxy and relay, before plain HTTP servers that stand in for replicas."""

import http.client
import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from raydock_runtime.host.machine import free_port
from raydock_runtime.serving.api_keys import read_keys
from raydock_runtime.serving.haproxy.admin import Admin
from raydock_runtime.serving.haproxy.process import HAProxy
from raydock_runtime.serving.health import Admission, Application, Deployment, Replica
from raydock_runtime.serving.layout import lay_out
from raydock_runtime.serving.relay import relay_settings, start_relay
from raydock_runtime.serving.settings import read_settings
from tests.runtime.harness import eventually

ATTRIBUTES = "X-Amzn-SageMaker-Custom-Attributes"
# More than HAProxy's buffer, and so through the relay.
LARGE = 200_000
# Python's own limit, which its HTTP server shares, is 100.
http.client._MAXHEADERS = 10_000


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def answer(self):
        self.server.seen.append(self.path)
        if self.headers.get("transfer-encoding"):
            body = b""
            while size := int(self.rfile.readline() or "0", 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        else:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if "hold" in self.path:
            self.server.released.wait()
        if self.server.crashes:
            self.close_connection = True
            return
        reply = {"port": self.server.server_port, "path": self.path, "size": len(body)}
        content = json.dumps({**reply, "headers": dict(self.headers)}).encode()
        if "flood" in self.path:
            content = bytes(20_000_000)
        self.send_response(502 if "own-502" in self.path else 200)
        self.send_header("content-length", str(len(content)))
        self.send_header(ATTRIBUTES, "from=replica")
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class Site:
    def __init__(self, stack, scratch, arguments, prefixes, port, variables):
        self.stack = stack
        port = str(port or free_port())
        address = {"RAY_SERVE_HTTP_PORT": port, "SAGEMAKER_BIND_TO_PORT": port}
        settings = read_settings(
            arguments, {**address, "RAY_SERVE_HTTP_HOST": "127.0.0.1", **variables}
        )
        self.proxy = self.replica()
        config = {"applications": [{"name": p, "route_prefix": p} for p in prefixes]}
        layout, _ = lay_out(settings, config, proxy_port=self.proxy.server_port, ray_metrics_port=1)
        keys = read_keys(variables.get("RAYDOCK_API_KEYS", "")).digests
        self.haproxy = HAProxy(layout, settings, scratch, "token", keys)
        stack.callback(self.haproxy.placeholders.close)
        relay = start_relay(relay_settings(settings, layout, scratch), os.environ)
        for process in (self.haproxy.process, relay):
            stack.callback(process.wait)
            stack.callback(process.kill)
        self.admin, self.port = Admin(scratch), layout.port
        self.client = stack.enter_context(httpx.Client(base_url=layout.url, timeout=60))
        self.pool = ThreadPoolExecutor(64)
        self.replicas = {prefix: self.replica() for prefix in prefixes}
        for prefix, replica in self.replicas.items():
            self.route([replica.server_port], name=prefix)

    def replica(self, crashes=False):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.seen, server.crashes, server.released = [], crashes, threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.stack.callback(server.server_close)
        self.stack.callback(server.shutdown)
        self.stack.callback(server.released.set)
        return server

    def route(self, ports, slots=5, name="/", **options):
        deployment = Deployment("Ingress", tuple(Replica(0, port) for port in ports))
        admission = Admission(slots, **options) if slots else None
        self.haproxy.route([Application(name, True, (deployment,), admission=admission)])

    def post(self, path="/", size=0, **options):
        """Does not wait for the answer. Each has a connection of its own."""
        options["headers"] = {"connection": "close", **options.get("headers", {})}
        return self.pool.submit(self.client.post, path, content=bytes(size), **options)

    def occupy(self, slots=1, **options):
        """Gives the one replica this many slots, and fills them."""
        replica = self.replicas["/"]
        self.route([replica.server_port], slots, **options)
        held = [self.post("/hold") for _ in range(slots)]
        eventually(lambda: len(replica.seen) == slots)
        return held

    def wait_for_queue(self, length):
        eventually(lambda: self.admin.queue_lengths()["app0"] == length)

    def connect(self, sent):
        connection = self.stack.enter_context(
            socket.create_connection(("127.0.0.1", self.port), 60)
        )
        connection.sendall(sent)
        return connection

    def upload(self, size, sent, path="/"):
        head = f"POST {path} HTTP/1.1\r\nhost: x\r\ncontent-length: {size}\r\n\r\n"
        return self.connect(head.encode() + bytes(sent))

    def read(self, connection):
        with http.client.HTTPResponse(connection) as response:
            response.begin()
            return response.status, json.load(response)

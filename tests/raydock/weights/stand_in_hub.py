"""The Hub on loopback: one repository, listed in pages, whose large files are on another server."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

COMMIT = "0123456789abcdef0123456789abcdef01234567"
SOURCE = f"hf://org/tiny@{COMMIT}"
TAKEN = {
    "config.json": b"{}",
    "empty.py": b"",
    "model.safetensors": b"tensors" * 1000,
    "1_Pooling/a name+.json": b"[1]",
}
LEFT = {".gitattributes": b"*", "pytorch_model.bin": b"pickle", "onnx/model.onnx": b"graph"}
PAGE = 3


class Hub:
    def __init__(self):
        self.files, self.token = TAKEN | LEFT, None
        # Each download's path and Authorization, and bodies to send once in place of a file's.
        self.downloads, self.faults = [], {}
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
        self.url, self.storage = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)
        for server in self._servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def listing(self):
        return [{"type": "directory", "path": "onnx", "size": 0}] + [
            {"type": "file", "path": path, "size": len(body), "oid": "0" * 40}
            | ({"lfs": {"oid": hashlib.sha256(body).hexdigest()}} if len(body) > 1000 else {})
            for path, body in self.files.items()
        ]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        path = url.path.removeprefix(f"/org/tiny/resolve/{COMMIT}/")
        if url.path.startswith("/storage/"):
            return self.download(url.path.removeprefix("/storage/"))
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.answer(401)
        if url.path.startswith("/moved/"):
            return self.download(url.path.removeprefix("/moved/"))
        if url.path == f"/api/models/org/tiny/tree/{COMMIT}":
            start, listing = int(parse_qs(url.query).get("cursor", [0])[0]), hub.listing()
            link = f'<{hub.url}{url.path}?cursor={start + PAGE}>; rel="next"'
            more = {"Link": link} if start + PAGE < len(listing) else {}
            return self.answer(200, json.dumps(listing[start : start + PAGE]).encode(), more)
        if unquote(path) not in hub.files:
            return self.answer(404)
        body = hub.files[unquote(path)]
        where = f"{hub.storage}/storage" if len(body) > 1000 else "/moved"
        return self.answer(307, b"", {"Location": f"{where}/{path}", **self.facts(body)})

    do_HEAD = do_GET

    def facts(self, body):
        return {
            "X-Repo-Commit": COMMIT,
            "X-Linked-ETag": f'"{hashlib.sha256(body).hexdigest()}"',
            "X-Linked-Size": len(body),
        }

    def download(self, path):
        hub, path = self.server.hub, unquote(path)
        if self.command == "GET":
            hub.downloads.append((path, self.headers["Authorization"]))
        body = hub.faults[path].pop(0) if hub.faults.get(path) else hub.files[path]
        return self.answer(503) if body is None else self.answer(200, body, self.facts(body))

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    hub = Hub()
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    yield hub
    hub.close()

"""A loopback server that answers as a test tells it to, in OpenAI's format or not."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = b"data: [DONE]\n\n"


def event(**fields):
    return f"data: {json.dumps(fields, ensure_ascii=False)}\n\n".encode()


def delta(finish=None, **fields):
    return event(choices=[{"index": 0, "delta": fields, "finish_reason": finish}])


def stream(*texts, finish="stop", usage=None):
    counts = [event(choices=[], usage=usage)] if usage else []
    pieces = [delta(content=text) for text in texts]
    return [delta(role="assistant", content=""), *pieces, delta(finish), *counts, DONE]


def whole(text, usage=None):
    choice = {"index": 0, "message": {"content": text}, "finish_reason": "stop"}
    return [json.dumps({"choices": [choice], "usage": usage}).encode()]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers, json.loads(body)))
        self.send_response(self.server.status)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for part in [*self.server.parts, b""]:
            if callable(part):
                part()
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))

    def log_message(self, *arguments):
        pass


@contextmanager
def scripted_model():
    """Set `parts` to the pieces of the answer. A function among them is called at that point."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()

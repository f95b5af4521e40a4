"""Language models as metadata alone: their files, and a Hub on loopback that serves them."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

COMMIT = "a" * 40


def config(layers, heads, kv_heads, context, **more):
    return {
        "model_type": "llama",
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "hidden_size": heads * 128,
        "max_position_embeddings": context,
        **more,
    }


QWEN_7B = config(28, 28, 4, 32_768, model_type="qwen2")
LLAMA_8B = config(32, 32, 8, 131_072)


def header(tensors):
    """A safetensors file up to its first weight. `tensors` gives each name a dtype and bytes."""
    entries, at = {"__metadata__": {"format": "pt"}}, 0
    for name, (dtype, size) in tensors.items():
        entries[name] = {"dtype": dtype, "shape": [], "data_offsets": [at, at + size]}
        at += size
    text = json.dumps(entries).encode()
    return len(text).to_bytes(8, "little") + text


def files(config, billions, under=""):
    """A model in bfloat16, with an eighth of its parameters in embeddings."""
    size = int(billions * 2e9)
    tensors = {"embed_tokens.weight": ("BF16", size // 8), "layers.weight": ("BF16", size * 7 // 8)}
    return {
        f"{under}config.json": json.dumps(config).encode(),
        f"{under}model.safetensors": header(tensors),
    }


class Hub(ThreadingHTTPServer):
    """Answers for files as huggingface.co does."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        # A file is bytes, or a function that answers for it.
        self.models, self.gated, self.requests = {}, set(), []


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        name, _, rest = self.path[1:].partition("/resolve/")
        revision, _, file = rest.partition("/")
        model = self.server.models.get(name)
        if model is None:
            self.answer(401, error="RepoNotFound")
        elif name in self.server.gated and self.headers["authorization"] != "Bearer hf_granted":
            self.answer(401, error="GatedRepo")
        elif revision not in ("main", COMMIT):
            self.answer(404, error="RevisionNotFound")
        elif file not in model:
            self.answer(404, error="EntryNotFound")
        elif callable(model[file]):
            with suppress(ConnectionError):
                model[file](self)
        else:
            last = int(self.headers["range"].removeprefix("bytes=0-"))
            self.answer(206 if model[file] else 416, model[file][: last + 1])

    def answer(self, status, body=b"", error=None):
        self.send_response(status)
        if error:
            self.send_header("X-Error-Code", error)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The library's Hub for one test, with no token and an empty cache."""
    with Hub() as server:
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()

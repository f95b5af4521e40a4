import json
import threading

import httpx2
import pytest
from huggingface_hub import constants

from raydock_runtime.codes import Code
from raydock_runtime.llm.sizing.checkpoint import CannotTellError, Weights
from raydock_runtime.llm.sizing.reading import hub as hub_module
from raydock_runtime.llm.sizing.reading import read_checkpoint
from raydock_runtime.llm.sizing.reading.folder import FolderFiles
from raydock_runtime.llm.sizing.reading.hub import read_from_hub
from raydock_runtime.llm.sizing.shape import shape_of
from tests.models import COMMIT, QWEN_7B, files, header, hub
from tests.projects import write

__all__ = ["hub", "write"]

MODEL = files(QWEN_7B, 8)
INDEX = "model.safetensors.index.json"


def index(*names):
    return json.dumps({"weight_map": dict(enumerate(names))}).encode()


@pytest.fixture(params=["folder", "hub"])
def read(request, write):
    def read(changes):
        model = {name: data for name, data in (MODEL | changes).items() if data is not None}
        if request.param == "folder":
            return read_checkpoint(FolderFiles(write(model, "m")))
        request.getfixturevalue("hub").models["org/m"] = model
        return read_from_hub("org/m")

    return read


def refusal(*arguments, **keywords):
    with pytest.raises(CannotTellError) as caught:
        read_from_hub(*arguments, **keywords)
    return caught.value


def test_only_the_shards_of_the_index_count_each_tensor_by_its_kind(read):
    many = {f"layers.{n}.qweight": ("I32", 4) for n in range(2000)}
    shards = {
        INDEX: index("a.safetensors", "b.safetensors", "a.safetensors"),
        "a.safetensors": header({"lm_head.weight": ("F32", 400), "norm": ("F16", 20)}),
        "b.safetensors": header(many),
    }
    assert read(shards).weights == Weights(8420, 110, 100, 8000)


def test_a_config_with_a_bom_and_crlf_is_read(read):
    saved = json.dumps(QWEN_7B, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert read({"config.json": saved}).config == QWEN_7B


def test_a_sentence_transformer_has_its_own_context(read):
    assert shape_of(read({"sentence_bert_config.json": b'{"max_seq_length": 256}'})).context == 256


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"config.json": None}, "no config.json"),
        ({"config.json": b""}, "not a JSON object"),
        ({"config.json": b"<html>"}, "not a JSON object"),
        ({"config.json": b"[" * 100_000}, "not a JSON object"),
        ({"config.json": b"{}" + b" " * 2**22}, "over 4 MiB"),
        ({"model.safetensors": None, "pytorch_model.bin": b"PK"}, "no safetensors"),
        ({"model.safetensors": b"version https://git-lfs.github.com/spec/v1"}, "LFS pointer"),
        ({"model.safetensors": b"\xff" * 64}, "no valid safetensors header"),
        ({"model.safetensors": MODEL["model.safetensors"][:40]}, "no valid safetensors header"),
        ({"model.safetensors": header({"a": ("F16", -2)})}, "no valid safetensors header"),
        ({INDEX: b"{}"}, "no weight_map"),
        ({INDEX: index("gone.safetensors")}, "gone.safetensors, which is missing"),
        ({INDEX: index("../other.safetensors")}, "outside the model"),
        ({INDEX: index(*map(str, range(1001)))}, "over 1,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_give_no_size_say_why(read, changes, reason):
    with pytest.raises(CannotTellError, match=reason):
        read(changes)


def test_a_folder_needs_no_index(write):
    shard = header({"a": ("F16", 10)})
    names = {"a.safetensors": shard, "b.safetensors": shard, "._a.safetensors": b"macOS"}
    folder = write({"config.json": b"{}", **names})
    assert read_checkpoint(FolderFiles(folder)).weights.stored_bytes == 20


def test_a_mirror_that_ignores_the_range_is_hung_up_on(hub):
    sent = []

    def whole(handler):
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(MODEL["model.safetensors"])
        for _ in range(1000):
            sent.append(handler.wfile.write(bytes(2**20)))

    hub.models["org/m"] = MODEL | {"model.safetensors": whole}
    assert read_from_hub("org/m").weights.stored_bytes == 16 * 10**9
    assert len(sent) < 100


def test_the_hub_is_asked_for_the_revisions_files_and_told_nothing_else(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    hub.models["org/m"] = MODEL
    read_from_hub("org/m", COMMIT)
    assert {path.rpartition("/")[0] for path, _ in hub.requests} == {f"/org/m/resolve/{COMMIT}"}
    assert {headers["user-agent"] for _, headers in hub.requests} == {"raydock"}


def test_a_gated_model_is_read_with_a_token(hub, monkeypatch):
    hub.models["org/m"], hub.gated = MODEL, {"org/m"}
    error = refusal("org/m")
    assert (error.reason, error.code) == ("it is gated", Code.NOT_SIZED)
    monkeypatch.setenv("HF_TOKEN", "hf_granted")
    assert read_from_hub("org/m").config == QWEN_7B


def test_a_token_that_cannot_be_sent_is_not_shown(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret\u201d")
    assert "hf_secret" not in str(refusal("org/m"))


@pytest.mark.parametrize("name", [("org/n",), ("org/m", "mian"), ("org/m--2",)])
def test_a_mistyped_name_or_revision_is_not_found(hub, name):
    hub.models["org/m"] = MODEL
    assert refusal(*name).code == Code.MODEL_NOT_FOUND


@pytest.mark.parametrize("status", [403, 429, 503])
def test_a_hub_that_refuses_is_asked_once(hub, status):
    hub.models["org/m"] = {"config.json": lambda handler: handler.answer(status)}
    assert (str(status) in refusal("org/m").reason, len(hub.requests)) == (True, 1)


def test_a_hub_that_is_silent_or_hangs_up_is_given_up_on(hub, monkeypatch):
    done = threading.Event()
    hub.models["org/silent"] = {"config.json": lambda _: done.wait(60)}
    hub.models["org/gone"] = {"config.json": lambda _: None}
    assert refusal("org/gone").reason == "the Hub cannot be reached"
    monkeypatch.setattr(hub_module, "REQUEST_SECONDS", 0.05)
    assert refusal("org/silent").reason == "the Hub did not answer in time"
    done.set()


def test_a_proxy_that_the_client_cannot_use_is_a_reason(hub, monkeypatch):
    monkeypatch.setattr(hub_module, "get_session", httpx2.Client)
    monkeypatch.setenv("ALL_PROXY", f"socks4://127.0.0.1:{hub.server_port}")
    assert "proxy" in refusal("org/m").remedy


def test_offline_only_a_downloaded_copy_is_read(hub, write, monkeypatch):
    cached = {"refs/main": COMMIT, **files(QWEN_7B, 8, f"snapshots/{COMMIT}/")}
    write(cached, "hub-cache/models--org--m")
    assert "--offline" in refusal("org/other", offline=True).reason
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE" in refusal("org/other").reason
    assert (read_from_hub("org/m").config, hub.requests) == (QWEN_7B, [])


@pytest.mark.slow
def test_a_real_model_has_its_published_size_and_shape(monkeypatch):
    monkeypatch.setattr(hub_module, "REQUEST_SECONDS", 120)
    monkeypatch.setattr(hub_module, "MODEL_SECONDS", 300)
    checkpoint = read_from_hub("HuggingFaceTB/SmolLM2-135M-Instruct")
    assert checkpoint.weights == Weights(269_030_016, 134_515_008, 49_152 * 576)
    shape = shape_of(checkpoint)
    assert (shape.layers, shape.kv_heads, shape.head_size, shape.context) == (30, 3, 64, 8192)

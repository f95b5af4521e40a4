import socket
import tarfile

import pytest
import yaml

from raydock.checks import check_environment
from raydock.environment.loader import load_environment
from tests.models import COMMIT, LLAMA_8B, QWEN_7B, files
from tests.raydock.checks.llm.placing import KINDS, found, said
from tests.raydock.terminal import raydock


@pytest.mark.parametrize("kind", KINDS)
def test_synthesis_sizes_a_folder_and_finds_bfloat16_with_no_network(place, monkeypatch, kind):
    def codes():
        return [str(f.code) for f in check_environment(load_environment("dev"))]

    attempts = []
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *arguments, **_: attempts.append(arguments))
    place("org/qwen", kind=kind)
    assert codes() == []
    place("org/qwen", "g4dn.xlarge", kind, dtype="bfloat16")
    assert codes() == ["gpu-too-old"]
    place("m", kind=kind, own=files(LLAMA_8B, 70, "m/"))
    assert (codes(), attempts) == (["model-too-large"], [])


def test_offline_the_hub_is_not_asked_and_the_note_says_so(place, hub):
    place("org/qwen")
    assert ("not asked with --offline" in said("--offline"), hub.requests) == (True, [])


@pytest.mark.parametrize("name", ["m", "./m/", "/opt/ml/model/m"])
def test_a_folder_is_sized_inside_an_archive_too(place, name):
    own = files(QWEN_7B, 1, "m/")
    own["m/model.safetensors"] += bytes(5 * 2**20)
    root = place(name, entry={"package": "model.tar.gz"}, own=own)
    with tarfile.open(root / "model.tar.gz", "w:gz", compresslevel=1) as tar:
        tar.add(root / "model", ".")
    [finding] = found()
    assert (finding["code"], finding["file"]) == ("model-fits", "model.tar.gz/job.yaml")


@pytest.mark.parametrize("name", ["./wieghts", "wieghts"])
def test_a_mistyped_folder_is_named(place, name):
    place(name, own=files(QWEN_7B, 1, "weights/"))
    assert said().endswith("Did you mean weights?")


def test_weights_that_the_archive_leaves_out_are_named(place):
    place("m", own=files(QWEN_7B, 1, "m/") | {".raydockignore": "*.safetensors"})
    result = raydock("check", "--strict")
    assert (result.status, "m/model.safetensors" in result.text) == (1, True)


def test_an_entry_of_weights_is_sized_at_its_commit_and_read_once(place, hub):
    root = place("${RAYDOCK_WEIGHTS}/qwen/", kind="llm")
    path = root / "environments/dev.yaml"
    environment = yaml.safe_load(path.read_text())
    chat = environment["services"]["chat"] | {"weights": {"qwen": f"hf://org/qwen@{COMMIT}"}}
    path.write_text(yaml.dump(environment | {"services": {"a": chat, "b": dict(chat)}}))
    assert [finding["code"] for finding in found()] == ["model-fits"] * 2
    assert [path for path, _ in hub.requests if path.endswith("/config.json")] == [
        f"/org/qwen/resolve/{COMMIT}/config.json"
    ]
    assert "only an environment says" in said("model")


@pytest.mark.parametrize(
    ("name", "more", "start", "words"),
    [
        ("qwn", {}, "error unknown-weights", "Did you mean qwen?"),
        ("qwen", {"lora": "$RAYDOCK_WEIGHTS/tuned"}, "error unknown-weights", "/tuned is not"),
        ("qwen", {}, "note not-sized", "s3://bucket/qwen/ is not read"),
    ],
)
def test_a_name_under_the_weights_folder_must_be_an_entry(place, name, more, start, words):
    entry = {"weights": {"qwen": "s3://bucket/qwen/"}}
    place(f"$RAYDOCK_WEIGHTS/{name}", kind="llm", entry=entry, more=more)
    assert (said().startswith(start), words in said()) == (True, True), said()

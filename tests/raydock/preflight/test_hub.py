import pytest
from huggingface_hub import constants

from raydock.preflight.hub import check_models
from tests.entries import hosts
from tests.raydock.preflight.asking import found, inquiry_of, said
from tests.raydock.weights import stand_in_hub
from tests.raydock.weights.stand_in_hub import COMMIT, SOURCE

TOKEN = "hf_accepted"
SECRET = {"secrets": {"HF_TOKEN": "prod/hub"}}


@pytest.fixture(autouse=True)
def _signed_out(hub, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)


@pytest.fixture
def gated(monkeypatch):
    """As on the Hub, anyone may list its files and read the small ones."""
    answer = stand_in_hub._Handler.do_GET

    def guarded(self):
        allowed = self.headers["Authorization"] == f"Bearer {TOKEN}"
        is_weights = "/resolve/" in self.path and self.path.endswith(".safetensors")
        return self.answer(401) if is_weights and not allowed else answer(self)

    monkeypatch.setattr(stand_in_hub._Handler, "do_GET", guarded)


def checked(service=None, **keys):
    check_models(inquiry := inquiry_of(None, service, **keys))
    assert TOKEN not in said(inquiry)
    return inquiry


def test_an_open_model_is_asked_for_once_and_without_this_machines_token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    inquiry = checked(hosts(weights={"a": SOURCE, "b": SOURCE}))
    assert (found(inquiry), inquiry.passed) == ([], [f"{SOURCE} is open to everyone"])
    assert hub.downloads == [("model.safetensors", None)]


@pytest.mark.parametrize(
    ("keys", "here", "finding"),
    [
        ({}, TOKEN, "error model-gated"),
        ({"env": {"HF_TOKEN": "staging does not get this"}}, TOKEN, "error model-gated"),
        (SECRET, TOKEN, "note model-gated"),
        (SECRET, "hf_other", "warning model-gated"),
        (SECRET, "", "warning no-answer"),
        (SECRET, f"{TOKEN} and more", "warning no-answer"),
    ],
)
def test_a_gated_model_needs_a_secret_and_this_machines_token_stands_in_for_it(
    gated, monkeypatch, keys, here, finding
):
    monkeypatch.setenv("HF_TOKEN", here)
    inquiry = checked(hosts(weights={"a": SOURCE}, **keys))
    assert (found(inquiry), inquiry.passed) == ([finding], [])


def test_a_wrong_commit_or_pattern_is_an_error():
    weights = {"a": SOURCE.replace("0123", "3210"), "b": {"source": SOURCE, "files": ["*.gguf"]}}
    assert found(checked(hosts(weights=weights))) == [
        "error model-not-found",
        "error invalid-value",
    ]


def test_the_model_of_an_llm_yaml_or_a_job_is_asked_for_unless_it_is_fetched_otherwise(
    gated, write
):
    model = f"model: org/tiny\nengine_kwargs: {{revision: '{COMMIT}'}}\n"
    root = write(
        {
            "chat/llm.yaml": model,
            "staged/llm.yaml": "model: $RAYDOCK_WEIGHTS/a",
            "job/job.yaml": f"prompt: a\n{model}",
            "http/job.yaml": "prompt: a\nmodel: org/other\nengine: http\nurl: http://localhost/v1",
        }
    )
    services = {name: hosts(package=name) for name in ("chat", "staged", "absent")}
    jobs = {name: {"package": name, "instance_type": "g6.xlarge"} for name in ("job", "http")}
    inquiry = checked(root=root, services=services, jobs=jobs)
    assert [finding.message for finding in inquiry.findings] == [
        f"{name}: {SOURCE} is gated, and there is no token" for name in ("chat", "job")
    ]


@pytest.mark.parametrize("cause", ["fault", "offline", "mirror"])
def test_a_hub_that_fails_or_is_not_asked_leaves_the_model_unknown(hub, monkeypatch, cause):
    hub.faults["model.safetensors"] = [None] * (cause == "fault")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", cause == "offline")
    env = {"HF_ENDPOINT": hub.storage} if cause == "mirror" else {}
    inquiry = checked(hosts(weights={"a": SOURCE}, env=env))
    assert (found(inquiry), inquiry.passed) == (["warning no-answer"], [])

"""A project with one language model in it, and what `raydock check` says of its size."""

import json

import pytest
import yaml

from tests.models import LLAMA_8B, QWEN_7B, files
from tests.raydock.terminal import raydock

CODES = ("model-", "not-sized", "unknown-weights", "context-", "heads-", "gpu-", "invalid-value")
KINDS = ["job", "llm", "ray"]


def package_files(kind, model, engine_kwargs, more):
    if kind == "ray":
        config = {"model_loading_config": {"model_id": "id", "model_source": model}}
        configs = [config | {"engine_kwargs": engine_kwargs} | more]
        application = {"import_path": "ray.serve.llm:build_openai_app"}
        return {"config.yaml": {"applications": [application | {"args": {"llm_configs": configs}}]}}
    own = {"prompt": "a"} if kind == "job" else {}
    return {f"{kind}.yaml": {"model": model, "engine_kwargs": engine_kwargs, **own, **more}}


@pytest.fixture
def place(project, hub):
    """A project whose one entry runs a model on a type."""
    hub.models |= {"org/qwen": files(QWEN_7B, 7.6), "org/llama": files(LLAMA_8B, 8)}

    def place(model, on="g6.xlarge", kind="job", entry=None, more=None, own=None, **engine_kwargs):
        entry = {"package": "model", "instance_type": on, **(entry or {})}
        if kind != "job":
            entry["target"] = "sagemaker" if on.startswith("ml.") else "ec2"
        section = "jobs" if kind == "job" else "services"
        environment = yaml.dump({"region": "us-west-2", section: {"chat": entry}})
        written = package_files(kind, model, engine_kwargs, more or {})
        texts = {name: yaml.dump(data, sort_keys=False) for name, data in written.items()}
        return project(environment, config=None, code=None, files=texts | (own or {}))

    return place


def found(*arguments):
    findings = json.loads(raydock("check", *arguments, "--json").text)["findings"]
    return [finding for finding in findings if finding["code"].startswith(CODES)]


def said(*arguments):
    [finding] = found(*arguments)
    return f"{finding['severity']} {finding['code']}: {finding['message']}. {finding['remedy']}"

"""Real vLLM, on a CPU build of it, under the runtime and under `vllm serve`."""

import json
import os
import re
import time
from contextlib import contextmanager

import httpx
import pytest
import yaml

from raydock_runtime.llm.machine import SMALL_MODEL
from tests.runtime.harness import family, started

PATIENCE_S = 600
FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
on_vllm = [pytest.mark.vllm, pytest.mark.slow, pytest.mark.timeout(1500)]


def write_llm(folder, model=SMALL_MODEL, **keys):
    folder.mkdir(exist_ok=True)
    (folder / "llm.yaml").write_text(yaml.safe_dump({"model": model, **keys}))
    return folder


@contextmanager
def serving(package, *arguments, **variables):
    with started(package, *arguments, **{"RAYDOCK_CPU_ONLY": "1", **variables}) as runtime:
        runtime.wait_until_healthy(PATIENCE_S)
        yield runtime


def sdk(runtime, key="unused"):
    from openai import OpenAI

    return OpenAI(base_url=f"{runtime.url}/v1", api_key=key, max_retries=0)


def ask(client, model="", **options):
    options = {"messages": FRANCE, "temperature": 0, "max_tokens": 8, **options}
    return client.chat.completions.create(model=model, **options)


def endless(client):
    """A stream that has begun, and would go on for thousands of tokens."""
    stream = ask(client, stream=True, max_tokens=4000, extra_body={"ignore_eos": True})
    next(stream), next(stream)
    return stream


def running_requests(runtime):
    # Asked without a pause, it would take a core from the engine.
    time.sleep(0.3)
    metrics = httpx.get(f"{runtime.url}/metrics").text
    return float(re.search(r"^vllm:num_requests_running\S* (\S+)", metrics, re.MULTILINE)[1])


def engine_processes(runtime):
    return [process for process in family(runtime) if process.name().startswith("VLLM::")]


def with_gpus(folder, count):
    """Variables under which the runtime counts GPUs. The CPU build of vLLM ignores them."""
    listing = "".join(f"echo 'GPU {number}: Stand-in'\n" for number in range(count))
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\n{listing}")
    (folder / "nvidia-smi").chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "RAYDOCK_CPU_ONLY": "0"}


def write_adapter(folder):
    """A LoRA adapter for SmolLM2-135M, of noise that is strong enough to change every answer."""
    import torch
    from safetensors.torch import save_file

    folder.mkdir()
    torch.manual_seed(0)
    name = "base_model.model.model.layers.{}.self_attn.o_proj.lora_{}.weight"
    shapes = {"A": (8, 576), "B": (576, 8)}
    tensors = {name.format(n, k): torch.randn(s) for n in range(30) for k, s in shapes.items()}
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 8, "lora_alpha": 8, "target_modules": ["o_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))

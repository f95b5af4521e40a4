"""Fits a package that runs vLLM to this machine, before Ray starts."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from raydock_runtime import contract
from raydock_runtime.documents.document import read_document
from raydock_runtime.findings import RaydockError
from raydock_runtime.host.log import log
from raydock_runtime.host.machine import LOOPBACK
from raydock_runtime.llm import machine
from raydock_runtime.llm.builders import OWN_BUILDER, is_ray_llm
from raydock_runtime.llm.s3 import copy_from_s3
from raydock_runtime.llm.service import LlmSpec, served_name
from raydock_runtime.llm.settings import WEIGHTS_FOLDER, locate
from raydock_runtime.package.static.entry import in_package
from raydock_runtime.ray_internals.patches.threads import THREADS
from raydock_runtime.ray_internals.variables import FOR_LLM_FILE
from raydock_runtime.serving.driver.plan import ServingPlan

Config = dict[str, Any]

_PRIVATE = {
    "VLLM_NO_USAGE_STATS": "1",
    # Otherwise vLLM finds its own address by connecting a socket toward a public DNS server.
    "VLLM_HOST_IP": LOOPBACK,
}
_LINUX_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
# By default vLLM takes most of the memory for its cache, and binds threads to cores of its own.
_ON_A_CPU = {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
# Most CPUs only emulate bfloat16, and compiling a model on one takes minutes.
_CPU_OPTIONS = {"dtype": "float32", "enforce_eager": True}
_PARALLELISM = ("tensor_parallel_size", "pipeline_parallel_size")
# What says where one model's files are, or depends on its size.
_OF_ONE_MODEL = (*_PARALLELISM, "max_model_len", "quantization", "revision", "tokenizer")


def prepare_vllm(plan: ServingPlan) -> Config:
    """Sets the variables that Ray's processes inherit, and returns the config to deploy."""
    if obstacle := machine.why_vllm_cannot_run(plan.resources.gpus):
        raise RaydockError.of([obstacle])
    on_cpu = machine.has_cpu_build()
    # FlashInfer would keep its compiled kernels under HOME, which is new at each start.
    defaults = {**_PRIVATE, "FLASHINFER_WORKSPACE_BASE": os.environ["XDG_CACHE_HOME"]}
    defaults |= (_LINUX_LOOPBACK if os.uname().sysname == "Linux" else {}) | (
        _ON_A_CPU if on_cpu else {}
    )
    applications, engines = [], []
    for application in plan.config["applications"]:
        if application["import_path"] == OWN_BUILDER:
            spec = LlmSpec.model_validate(application["args"]["spec"])
            application = application | {"args": _replica_arguments(spec, plan, on_cpu)}
            replicas, gpus = (application["args"][key] for key in ("replicas", "gpus"))
            # One GPU's worker lives in the engine's own process.
            engines += [max(1, gpus) if on_cpu or gpus > 1 else 0] * replicas
            defaults |= {} if plan.settings.stock_ray else FOR_LLM_FILE
        elif is_ray_llm(application):
            configs = list(_ray_configs(application.get("args") or {}, plan, on_cpu))
            arguments = (application.get("args") or {}) | {"llm_configs": configs}
            application = application | {"args": arguments}
        applications.append(application)
    engines = engines or [1 if plan.settings.cpu_only else model.gpus for model in plan.models]
    if shortage := machine.shared_memory_shortage(machine.shared_memory_for(engines)):
        raise RaydockError.of([shortage])
    os.environ.update(defaults | os.environ)
    return plan.config | {"applications": applications}


def _replica_arguments(spec: LlmSpec, plan: ServingPlan, on_cpu: bool) -> dict[str, Any]:
    names = [served_name(spec.model)]
    if small := os.environ.get(contract.LLM_MODEL):
        log(f"{small} stands in for {spec.model}, as {contract.LLM_MODEL} says")
        kept = _without(spec.engine_kwargs, *_OF_ONE_MODEL, "lora_modules")
        spec = LlmSpec(**spec.model_dump() | {"model": small, "engine_kwargs": kept, "lora": None})
        names.insert(0, small)
    options = {"served_model_name": names, **(_CPU_OPTIONS if on_cpu else {}), **spec.vllm_kwargs}
    options = _in_weights(options)
    if plan.settings.cpu_only:
        options = _without(options, *_PARALLELISM)
    options["model"] = _fetch(spec.model, plan, "model")

    adapter = spec.lora and served_name(spec.lora)
    if spec.lora:
        first = {"name": adapter, "path": _fetch(spec.lora, plan, "lora")}
        options["lora_modules"] = [first, *(options.get("lora_modules") or ())]
    if options.get("lora_modules"):
        options["enable_lora"] = True
    template = dict(spec.chat_template_kwargs)
    if "chat_template" in template:
        options["chat_template"] = template.pop("chat_template")
    if template:
        options["default_chat_template_kwargs"] = template

    gpus = 0 if plan.settings.cpu_only else spec.gpus
    replicas = max(1, plan.resources.gpus // gpus) if gpus else 1
    log(f"serving {names[0]} with {replicas} x {f'{gpus} GPU' if gpus else 'the CPU'}")
    return {
        "options": options,
        "default_model": adapter,
        "stall_timeout": spec.stall_timeout,
        "threads": os.environ.get(THREADS),
        "replicas": replicas,
        "gpus": gpus,
    }


def _ray_configs(arguments: Config, plan: ServingPlan, on_cpu: bool) -> Iterator[Any]:
    """Ray takes a model's hardware from these, whatever the deployment's own options say."""
    package = plan.settings.package
    for config in arguments.get("llm_configs") or ():
        if isinstance(config, str):
            config = read_document(in_package(package, config)).data
        loading = config.get("model_loading_config") or {}
        if isinstance(source := loading.get("model_source"), str):
            source = locate(source, package, os.environ)
            config = config | {"model_loading_config": loading | {"model_source": source}}
        if plan.settings.cpu_only:
            kwargs = _without(config.get("engine_kwargs") or {}, *_PARALLELISM)
            config = _without(config, "accelerator_type", "placement_group_config") | {
                "accelerator_config": {"kind": "cpu"},
                "placement_group_config": {"bundles": [{"CPU": 0, "memory": 1}]},
                "engine_kwargs": (_CPU_OPTIONS if on_cpu else {}) | kwargs,
            }
        yield config


def _fetch(name: str, plan: ServingPlan, role: str) -> str:
    """The folder or the Hub's name that vLLM loads. It cannot read S3 itself."""
    if not name.startswith("s3://"):
        return locate(name, plan.settings.package, os.environ)
    log(f"copying {name}")
    return str(copy_from_s3(name, plan.scratch / role))


def _in_weights(value: Any) -> Any:
    """With the folder of weights filled in wherever a path starts with its variable."""
    if isinstance(value, dict):
        return {key: _in_weights(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_in_weights, value))
    is_path = isinstance(value, str) and WEIGHTS_FOLDER.match(value)
    return locate(value, Path(), os.environ) if is_path else value


def _without(mapping: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}

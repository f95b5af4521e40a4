"""Works out what `ray.serve.llm:build_openai_app` would build. Importing it would need vLLM."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from raydock_runtime.codes import Code
from raydock_runtime.documents.document import Document, Location, read_document
from raydock_runtime.documents.validation import validate
from raydock_runtime.findings import Finding, RaydockError
from raydock_runtime.llm.builders import RAY_MODULE
from raydock_runtime.llm.declared import DeclaredModel
from raydock_runtime.llm.settings import ModelSettings, NonEmpty
from raydock_runtime.package.static import source
from raydock_runtime.package.static.entry import in_package
from raydock_runtime.package.static.values import Layer, StaticApplication, StaticDeployment

_INGRESS = "OpenAiIngress"


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", protected_namespaces=())


class BuilderArguments(_Closed):
    llm_configs: list[Any] = Field(min_length=1)
    ingress_cls_config: dict[str, Any] = Field({})
    ingress_deployment_config: dict[str, Any] = Field({})


class ModelLoadingConfig(_Closed):
    model_id: NonEmpty
    model_source: NonEmpty | dict[str, Any] | None = None
    tokenizer_source: str | None = None


class _Placement(BaseModel):
    model_config = ConfigDict(extra="allow")

    bundles: list[dict[str, float]] | None = None
    bundle_per_worker: dict[str, float] | None = None
    strategy: str = "PACK"


class LLMConfig(_Closed):
    """Ray's keys, which a test holds to Ray's. Ray judges the values that nothing here uses."""

    model_loading_config: ModelLoadingConfig
    engine_kwargs: dict[str, Any] = Field({})
    deployment_config: dict[str, Any] = Field({})
    accelerator_type: str | None = None
    accelerator_config: dict[str, Any] | None = None
    placement_group_config: _Placement | None = None
    server_cls: Any = None
    runtime_env: Any = None
    llm_engine: Any = None
    lora_config: Any = None
    experimental_configs: Any = None
    log_engine_metrics: Any = None
    callback_config: Any = None


def imports_ray_llm(sources: Iterable[Path]) -> bool:
    """Whether the user's own code calls Ray's builders."""
    trees = (tree for tree in map(source.parse, sources) if isinstance(tree, ast.Module))
    return any(
        f"{getattr(node, 'module', '')}.{alias.name}.".lstrip(".").startswith(f"{RAY_MODULE}.")
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    )


def read_ray_llm(
    root: Path, document: Document, at: Location, entry: dict[str, Any]
) -> Iterator[Finding | DeclaredModel | StaticApplication]:
    """The findings, the models, and last the application, if sound."""
    at = (*at, "args")
    arguments, findings = validate(document, BuilderArguments, entry.get("args") or {}, at=at)
    yield from findings
    if arguments is None:
        return
    servers = []
    for index, given in enumerate(arguments.llm_configs):
        try:
            own, place = document, (*at, "llm_configs", index)
            if isinstance(given, str):
                own, place = _config_file(root, given, document, place), ()
                given = own.data
            model, server = _read_model(own, place, given)
        except RaydockError as error:
            yield from error.findings
        else:
            yield model
            servers.append(server)
    if len(servers) == len(arguments.llm_configs):
        line = document.line((*at, "ingress_deployment_config"))
        options = Layer(arguments.ingress_deployment_config, document.path, line)
        name = str(arguments.ingress_cls_config.get("ingress_cls", _INGRESS))
        name = arguments.ingress_deployment_config.get("name", _last_name(name))
        yield StaticApplication(StaticDeployment(name, (options,), ()), servers)


def _config_file(root: Path, name: str, document: Document, at: Location) -> Document:
    if not (path := in_package(root, name)).is_file():
        message, remedy = f"the package has no {name}", "A path starts at the package's top."
        raise RaydockError.of([document.finding(Code.UNREADABLE_FILE, at, message, remedy)])
    return read_document(path)


def _read_model(
    document: Document, at: Location, given: Any
) -> tuple[DeclaredModel, StaticApplication]:
    config, findings = validate(document, LLMConfig, given, at=at)
    if config is None:
        raise RaydockError.of(findings)
    loading = config.model_loading_config
    origin = loading.model_source or loading.model_id
    name = origin if isinstance(origin, str) else str(origin.get("bucket_uri") or loading.model_id)
    data = {"model": name, "engine_kwargs": config.engine_kwargs}
    settings, findings = validate(document, ModelSettings, data, at=at)
    if settings is None:
        raise RaydockError.of(findings)
    key = "model_source" if loading.model_source else "model_id"
    placement = _placement(config, settings.gpus)
    variables = config.runtime_env.get("env_vars") if isinstance(config.runtime_env, dict) else None
    model = DeclaredModel(
        settings,
        document,
        at,
        (*at, "model_loading_config", key),
        worker_gpus=max(bundle.get("GPU", 0) for bundle in placement["placement_group_bundles"]),
        variables=variables if isinstance(variables, dict) else {},
    )

    options = config.deployment_config
    title = options.get("name", loading.model_id.replace("/", "--").replace(".", "_"))
    layers = (
        Layer(options, document.path, document.line((*at, "deployment_config"))),
        Layer(placement, document.path, model.gpu_line),
    )
    prefix = _last_name(str(config.server_cls or "LLMServer"))
    return model, StaticApplication(StaticDeployment(f"{prefix}:{title}", layers, ()), [])


def _placement(config: LLMConfig, workers: int) -> dict[str, Any]:
    on_cpu = (config.accelerator_config or {}).get("kind") == "cpu"
    placement = config.placement_group_config or _Placement()
    each = placement.bundle_per_worker or {"CPU" if on_cpu else "GPU": 1}
    first, *rest = placement.bundles or [each] * min(workers, 1024)
    actor = config.deployment_config.get("ray_actor_options")
    cpus = actor.get("num_cpus", 1) if isinstance(actor, dict) else 1
    first = first | {"CPU": first.get("CPU", 0) + (cpus if isinstance(cpus, int | float) else 1)}
    accelerator = {"A10": "A10G"}.get(config.accelerator_type or "", config.accelerator_type)
    return {
        "placement_group_bundles": [first, *rest],
        "placement_group_strategy": placement.strategy,
        "ray_actor_options": {"accelerator_type": accelerator},
    }


def _last_name(dotted: str) -> str:
    return dotted.replace(":", ".").rpartition(".")[2]

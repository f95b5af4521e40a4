"""The calls whose results can be known: Serve's own, and a few that only compute."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from raydock_runtime.package.static.values import (
    UNKNOWN,
    BatchDecorator,
    Definition,
    Imported,
    Layer,
    StaticApplication,
    StaticDeployment,
    forget_contents,
    is_plain,
)

# The options that decide what a deployment reserves, and how full its batches get.
SIZING = (
    "num_replicas",
    "autoscaling_config",
    "ray_actor_options",
    "placement_group_bundles",
    "placement_group_strategy",
    "max_replicas_per_node",
    "max_ongoing_requests",
)
_DEFAULT_BATCH_SIZE = 10
_PURE: dict[str, Callable[..., Any]] = {
    f"builtins.{function.__name__}": function for function in (int, float, bool, min, max)
}


@dataclass(frozen=True)
class Call:
    arguments: list[Any]
    # `UNKNOWN` is a key where `**` unpacks something unknown.
    keywords: dict[Any, Any]
    path: Path
    line: int


@dataclass(frozen=True)
class Method:
    owner: Any
    name: str


@dataclass(frozen=True)
class Decorator:
    """`serve.deployment(...)` or similar, waiting for its class or function."""

    name: str
    call: Call


def result(callee: Any, call: Call, variables: Mapping[str, str]) -> Any:
    """What calling anything but the package's own functions returns."""
    match callee:
        case Imported(name) if name.startswith("ray.serve."):
            return _serve(name.rpartition(".")[2], call)
        case Decorator("ingress", _) if call.arguments:
            return call.arguments[0]
        case Decorator(name, first):
            return _serve(name, replace(first, arguments=call.arguments))
        case Method(StaticDeployment() as deployment, "bind"):
            return StaticApplication(deployment, [*call.arguments, *call.keywords.values()])
        case Method(StaticDeployment() as deployment, "options") if not call.arguments:
            return _with_options(deployment, call)
        case Method(dict() as mapping, "get") if UNKNOWN not in mapping and call.arguments:
            key, default = [*call.arguments, None][:2]
            return mapping.get(key, default) if isinstance(key, str) else UNKNOWN
        case Imported("os.getenv" | "os.environ.get") if call.arguments:
            # An unset variable does not give the default: the image or the code may yet set it.
            key = call.arguments[0]
            return variables.get(key, UNKNOWN) if isinstance(key, str) else UNKNOWN
        case Imported("builtins.dict") if not call.arguments:
            return call.keywords
        case Imported(name) if name in _PURE and is_plain(call.arguments) and not call.keywords:
            return attempt(_PURE[name], *call.arguments)
    forget_contents([call.arguments, call.keywords])
    return UNKNOWN


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return UNKNOWN


def _serve(name: str, call: Call) -> Any:
    subject = call.arguments[0] if call.arguments else None
    if name == "AutoscalingConfig":
        return call.keywords
    if name == "ingress" or (name in ("deployment", "batch") and subject is None):
        return Decorator(name, call)
    if name == "deployment":
        if isinstance(subject, Definition):
            return _with_options(StaticDeployment(subject.node.name, (), subject.batches), call)
        return _with_options(StaticDeployment(UNKNOWN, (), ()), call)
    if name == "batch" and isinstance(subject, Definition) and UNKNOWN not in call.keywords:
        size = call.keywords.get("max_batch_size", _DEFAULT_BATCH_SIZE)
        # With batch_size_fn the size counts tokens or the like, not requests.
        if isinstance(size, int) and not call.keywords.get("batch_size_fn"):
            return replace(subject, batches=(BatchDecorator(size, call.path, call.line),))
        return subject
    return UNKNOWN


def _with_options(deployment: StaticDeployment, call: Call) -> StaticDeployment:
    options = {key: value for key, value in call.keywords.items() if isinstance(key, str)}
    if UNKNOWN in call.keywords:
        options = {**dict.fromkeys(("name", *SIZING), UNKNOWN), **options}
    if options.get("num_replicas") == "auto":
        options.setdefault("autoscaling_config", {})
    name = options.get("name", deployment.name)
    return replace(
        deployment,
        name=name if isinstance(name, str) else UNKNOWN,
        layers=(*deployment.layers, Layer(options, call.path, call.line)),
    )

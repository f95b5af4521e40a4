"""A deployment's options, as far as they are known: their mistakes, and what they reserve."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ray import serve
from ray.serve.schema import DeploymentSchema, RayActorOptionsSchema

from raydock_runtime.codes import Code
from raydock_runtime.documents.document import Document
from raydock_runtime.documents.spelling import suggestion
from raydock_runtime.documents.validation import RENAMED
from raydock_runtime.findings import Finding
from raydock_runtime.package import config
from raydock_runtime.package.demand import Demand, demand_or_error
from raydock_runtime.package.static.calls import SIZING
from raydock_runtime.package.static.values import UNKNOWN, Layer, is_plain

_ACTOR_AMOUNTS = ("num_cpus", "num_gpus", "memory", "accelerator_type", "resources")
_REPLICA_COUNTS = ("min_replicas", "initial_replicas", "max_replicas")
_CODE_OPTIONS = {
    *inspect.signature(serve.deployment).parameters,
    *inspect.signature(serve.Deployment.options).parameters,
} - {"version", "self"}


class _ActorOptionsInCode(RayActorOptionsSchema, extra="forbid"):  # type: ignore[misc, call-arg]
    """Ray ignores an unknown actor option in a config, but refuses one in code."""


class _OptionsInCode(DeploymentSchema):  # type: ignore[misc]
    ray_actor_options: _ActorOptionsInCode | None = None


def merged(layers: tuple[Layer, ...]) -> dict[str, Any]:
    return {key: value for layer in layers for key, value in layer.options.items() if key in SIZING}


def layer_findings(layer: Layer) -> Iterator[Finding]:
    for key in sorted(layer.options.keys() - _CODE_OPTIONS):
        remedy = {
            "route_prefix": "Set it on the application, in config.yaml.",
            "version": "Remove it.",
            **dict.fromkeys(("init_args", "init_kwargs"), "Pass the arguments to .bind()."),
            **dict.fromkeys(_ACTOR_AMOUNTS, "Move it into ray_actor_options={...}."),
            **{old: f"It is now called {new}." for old, new in RENAMED.items()},
        }.get(key) or suggestion(key, sorted(name for name in _CODE_OPTIONS if name[0] != "_"))
        message = f"a deployment takes no option {key}"
        yield Finding("error", message, remedy, layer.path, layer.line, code=Code.UNKNOWN_KEY)

    known = _known_part({key: layer.options.get(key) for key in SIZING})
    actor = known.get("ray_actor_options")
    if isinstance(actor, dict):
        # In code it may name local paths, which the config's schema refuses.
        actor.pop("runtime_env", None)
    if not is_plain(layer.options.get("autoscaling_config")):
        known.pop("autoscaling_config", None)
    if not is_plain(layer.options.get("num_replicas")):
        # The one value that is valid beside any autoscaling_config.
        known["num_replicas"] = "auto"
    document = Document(layer.path, {"name": "", **known})
    for finding in (
        *config.option_findings(document, document.data, ()),
        *config.schema_findings(document, _OptionsInCode, document.data, ()),
    ):
        yield replace(finding, line=layer.line)


def _known_part(options: dict[Any, Any]) -> dict[str, Any]:
    return {
        key: _known_part(value) if isinstance(value, dict) else value
        for key, value in options.items()
        if isinstance(key, str) and value is not None
        if isinstance(value, dict) or is_plain(value)
    }


def least_demand(name: str, layers: tuple[Layer, ...]) -> Iterator[Demand | Finding]:
    """Takes the least for each value that is not known, so that no doubt becomes an error."""
    options = merged(layers)
    unknown = list(_unknown_keys(options))
    yield demand_or_error(name, _least(options, unknown), *_asker(layers))
    # Where the code was not read at all, a note has said so already.
    if unknown and layers[0].line:
        message = f"only running the code gives {name}'s {', '.join(unknown)}"
        remedy = "The container checks that it fits. To check it here, set it in config.yaml."
        yield Finding(
            "note", message, remedy, layers[0].path, layers[0].line, code=Code.NOT_CHECKED
        )


def _least(options: dict[str, Any], unknown: list[str]) -> dict[str, Any]:
    least = _known_part(options)
    if "num_cpus" in unknown:
        least.setdefault("ray_actor_options", {})["num_cpus"] = 0
    # A plain count of replicas is trusted over autoscaling that unread code may or may not set.
    counted = options.get("autoscaling_config") is UNKNOWN and "num_replicas" not in unknown
    if "min_replicas" in unknown and not counted:
        least.setdefault("autoscaling_config", {})["min_replicas"] = 0
    return least


def _asker(layers: tuple[Layer, ...]) -> tuple[Path, int | None]:
    """Where to point: at the last place that asks for resources, or else for replicas."""
    read = [layer for layer in reversed(layers) if layer.line] or layers
    for keys in ({"ray_actor_options"}, set(SIZING)):
        for layer in read:
            if keys & layer.options.keys():
                return layer.path, layer.line
    return read[-1].path, read[-1].line


def _unknown_keys(options: dict[str, Any]) -> Iterator[str]:
    blocks = {"ray_actor_options": _ACTOR_AMOUNTS, "autoscaling_config": _REPLICA_COUNTS}
    for key, value in options.items():
        if key == "max_ongoing_requests" or is_plain(value):
            continue
        if key not in blocks:
            yield key
            continue
        block = value if isinstance(value, dict) else {UNKNOWN: UNKNOWN}
        yield from (k for k in blocks[key] if not is_plain(block.get(k, block.get(UNKNOWN))))

"""Lays the config's options over the code's, as Ray does, to find what each deployment needs."""

import inspect
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ray import serve
from ray.serve.schema import DeploymentSchema

from raydock_runtime.findings import Finding
from raydock_runtime.fit import Demand
from raydock_runtime.package import config
from raydock_runtime.package.calls import SIZING
from raydock_runtime.package.document import Document, Location
from raydock_runtime.package.spelling import nearest, suggestion
from raydock_runtime.package.validation import RENAMED
from raydock_runtime.package.values import (
    UNKNOWN,
    Application,
    Definition,
    Deployment,
    Layer,
    is_plain,
    parts,
)

DEFAULT_MAX_ONGOING_REQUESTS = 5
_ACTOR_AMOUNTS = ("num_cpus", "num_gpus", "memory", "accelerator_type", "resources")
_REPLICA_COUNTS = ("min_replicas", "initial_replicas", "max_replicas")
_CODE_OPTIONS = {
    *inspect.signature(serve.deployment).parameters,
    *inspect.signature(serve.Deployment.options).parameters,
} - {"version", "self"}


def read_deployments(
    document: Document, at: Location, entry: dict[str, Any], application: Application | None
) -> Iterator[Demand | Finding]:
    """The demands of one application in a config, and the mistakes in its deployments."""
    bound, complete = _bound(application)
    yield from _nameless(application)
    for place, options in config.deployments(entry, at):
        name = options["name"]
        if name not in bound:
            if application:
                yield _unknown_name(document, (*place, "name"), name, list(bound), complete)
            if complete:
                continue
            unseen = Layer(dict.fromkeys(SIZING, UNKNOWN), document.path, None)
            bound[name] = Deployment(name, (unseen,), ())
        yield from _dropped_actor_options(document, place, options, bound[name])
    overrides = {options["name"]: (at, options) for at, options in config.deployments(entry, at)}

    for name, deployment in bound.items():
        mistakes = [finding for layer in deployment.layers for finding in _code_findings(layer)]
        yield from mistakes
        if any(not finding.tolerated for finding in mistakes):
            continue
        layers = deployment.layers
        if name in overrides:
            place, options = overrides[name]
            line = document.line((*place, "ray_actor_options", "num_gpus"))
            layers = (*layers, Layer(options, document.path, line))
        yield from _demand(name, layers)
        yield from _batch_findings(name, deployment, _merged(layers))


def _bound(application: Application | None) -> tuple[dict[str, Deployment], bool]:
    """The deployments by the names that Ray gives them, and whether those are surely all."""
    bound: dict[str, Deployment] = {}
    complete = application is not None
    for part in parts(application):
        if not isinstance(part, Application):
            complete &= isinstance(
                part, str | int | float | dict | list | Definition | Deployment | None
            )
        elif isinstance(base := part.deployment.name, str):
            names = (f"{base}_{index}" if index else base for index in range(len(bound) + 1))
            bound[next(name for name in names if name not in bound)] = part.deployment
        else:
            complete = False
    return bound, complete


def _nameless(application: Application | None) -> Iterator[Finding]:
    for part in parts(application):
        if isinstance(part, Application) and part.deployment.name is UNKNOWN:
            last = part.deployment.layers[-1]
            message = "only running the code gives this deployment's name, so its needs are unknown"
            yield Finding(
                "note", message, "The container checks that it fits.", last.path, last.line
            )


def _unknown_name(
    document: Document, place: Location, name: str, names: list[str], complete: bool
) -> Finding:
    real = ", ".join(names)
    if complete:
        message = f"the application has no deployment {name}; it has {real}"
        return document.finding(place, message, suggestion(name, names))
    message = f"only running the code tells whether the application has a deployment {name}"
    if meant := nearest(name, names, 0.85):
        return document.finding(place, message, f"Did you mean {meant}?", severity="warning")
    return document.finding(place, message, "`raydock serve` runs it.", severity="note")


def _merged(layers: tuple[Layer, ...]) -> dict[str, Any]:
    return {key: value for layer in layers for key, value in layer.options.items() if key in SIZING}


def _dropped_actor_options(
    document: Document, place: Location, options: dict[str, Any], deployment: Deployment
) -> Iterator[Finding]:
    coded = _merged(deployment.layers).get("ray_actor_options")
    if "ray_actor_options" not in options or not isinstance(coded, dict):
        return
    kept = options["ray_actor_options"]
    lost = [key for key, value in coded.items() if isinstance(key, str) and value]
    if lost := [key for key in lost if key not in kept]:
        yield document.finding(
            (*place, "ray_actor_options"),
            f"this block replaces the whole of ray_actor_options in the code, so "
            f"{deployment.name} loses {', '.join(lost)}",
            "Repeat here what it should keep.",
            severity="warning",
        )


def _code_findings(layer: Layer) -> Iterator[Finding]:
    for key in sorted(layer.options.keys() - _CODE_OPTIONS):
        remedy = {
            "route_prefix": "Set it on the application, in config.yaml.",
            "version": "Remove it.",
            **dict.fromkeys(("init_args", "init_kwargs"), "Pass the arguments to .bind()."),
            **dict.fromkeys(_ACTOR_AMOUNTS, "Move it into ray_actor_options={...}."),
            **{old: f"It is now called {new}." for old, new in RENAMED.items()},
        }.get(key) or suggestion(key, sorted(name for name in _CODE_OPTIONS if name[0] != "_"))
        yield Finding(
            "error", f"a deployment takes no option {key}", remedy, layer.path, layer.line
        )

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
        *config.schema_findings(document, DeploymentSchema, document.data, ()),
    ):
        # A config's stray actor option is dropped, but one in code stops the import.
        if "under ray_actor_options," in finding.message:
            message = finding.message.replace("ignores", "refuses")
            finding = replace(finding, message=message, tolerated=False)
        yield replace(finding, line=layer.line)


def _known_part(options: dict[Any, Any]) -> dict[str, Any]:
    return {
        key: _known_part(value) if isinstance(value, dict) else value
        for key, value in options.items()
        if isinstance(key, str) and value is not None
        if isinstance(value, dict) or is_plain(value)
    }


def _demand(name: str, layers: tuple[Layer, ...]) -> Iterator[Demand | Finding]:
    """Takes the least for each value that is not known, so that no doubt becomes an error."""
    merged = _merged(layers)
    unknown = list(_unknown_keys(merged))
    options = _known_part(merged)
    if "num_cpus" in unknown:
        options["ray_actor_options"] = {**options.get("ray_actor_options", {}), "num_cpus": 0}
    scaled = merged.get("autoscaling_config")
    if "num_replicas" in unknown and not scaled:
        options["num_replicas"] = 1
    elif "min_replicas" in unknown and (scaled is not UNKNOWN or "num_replicas" in unknown):
        options["autoscaling_config"] = {**options.get("autoscaling_config", {}), "min_replicas": 0}
    last = next((la for la in reversed(layers) if la.options.keys() & set(SIZING)), layers[0])
    asker = next((la for la in reversed(layers) if "ray_actor_options" in la.options), last)
    asker = asker if asker.line else last
    try:
        yield Demand.from_options(name, options, asker.path, asker.line)
    except (TypeError, ValueError) as error:
        message = f"{name} asks for an amount that is not a number: {error}"
        yield Finding("error", message, "Write a plain number.", asker.path, asker.line)
    # Where the code was not read at all, a note has said so already.
    if unknown and layers[0].line:
        message = f"only running the code gives {name}'s {', '.join(unknown)}"
        remedy = "The container checks that it fits. To check it here, set it in config.yaml."
        yield Finding("note", message, remedy, layers[0].path, layers[0].line)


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


def _batch_findings(
    name: str, deployment: Deployment, options: dict[str, Any]
) -> Iterator[Finding]:
    limit = options.get("max_ongoing_requests", DEFAULT_MAX_ONGOING_REQUESTS)
    origin = "" if "max_ongoing_requests" in options else ", Ray's default"
    for batch in deployment.batches:
        if batch.size > (limit if isinstance(limit, int) else math.inf):
            yield Finding(
                "warning",
                f"{name}'s batches cannot fill: max_batch_size is {batch.size}, but a replica "
                f"takes {limit} requests at a time (max_ongoing_requests{origin})",
                f"Set max_ongoing_requests on the deployment to {batch.size} or more.",
                batch.path,
                batch.line,
            )

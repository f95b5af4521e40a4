"""Validates a Serve config with Ray's own schemas, which alone would ignore unknown keys."""

import copy
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ray.serve.config import AutoscalingConfig
from ray.serve.schema import ServeApplicationSchema, ServeDeploySchema

from raydock_runtime.codes import Code
from raydock_runtime.documents.document import Document, Location
from raydock_runtime.documents.spelling import nearest
from raydock_runtime.documents.validation import validate
from raydock_runtime.findings import Finding
from raydock_runtime.package.demand import demand_or_error
from raydock_runtime.package.static.values import UNKNOWN, parts
from raydock_runtime.ray_internals import schemas

_ADDRESS = ("host", "port")


def is_single_application(document: Document) -> bool:
    return "import_path" in document.data and "applications" not in document.data


def deployable(document: Document) -> dict[str, Any]:
    """The config in the one form that Ray still deploys."""
    if not is_single_application(document):
        return document.data
    application = {key: value for key, value in document.data.items() if key not in _ADDRESS}
    address = {key: document.data[key] for key in _ADDRESS if key in document.data}
    return {"applications": [application], **({"http_options": address} if address else {})}


def applications(document: Document) -> list[tuple[Location, dict[str, Any]]]:
    if is_single_application(document):
        return [((), document.data)]
    return _entries(document.data, (), "applications")


def deployments(application: dict[str, Any], at: Location) -> list[tuple[Location, dict[str, Any]]]:
    return _entries(application, at, "deployments")


def _entries(owner: dict[str, Any], at: Location, key: str) -> list[tuple[Location, Any]]:
    items = owner[key] if isinstance(owner.get(key), list) else []
    return [((*at, key, i), item) for i, item in enumerate(items) if isinstance(item, dict)]


def sound_part(application: dict[str, Any]) -> dict[str, Any]:
    """What can still be compared with the code in an application that Ray would refuse."""
    core = {k: v for k, v in application.items() if k in ("import_path", "runtime_env", "args")}
    document = Document(Path(), core)
    mistakes = [
        *schema_findings(document, ServeApplicationSchema, core, ()),
        *_runtime_env_findings(document, core, ()),
    ]
    if any(not mistake.tolerated for mistake in mistakes):
        return {}
    # Each deployment keeps its position, which gives its line.
    named = [
        {"name": entry["name"], "max_ongoing_requests": UNKNOWN}
        for _, entry in deployments(application, ())
        if isinstance(entry.get("name"), str)
    ]
    whole = len(named) == len(application.get("deployments") or ()) if named else False
    return {**core, "deployments": named if whole else []}


def config_findings(document: Document) -> Iterator[Finding]:
    single = is_single_application(document)
    if single:
        yield document.finding(
            Code.OLD_CONFIG_FORMAT,
            ("import_path",),
            "this is Ray's old single-application config, read as a list of one",
            "Indent it as an item under `applications:`; host and port go under `http_options:`.",
            severity="warning",
        )
    elif not document.data.get("applications"):
        message = "there is no application"
        yield document.finding(Code.MISSING_KEY, ("applications",), message, "List one here.")

    data = copy.deepcopy(document.data)
    for at, application in applications(replace(document, data=data)):
        yield from _replace_bare_deployments(document, application, at)
        yield from _application_findings(document, application, at)
    schema = ServeApplicationSchema if single else ServeDeploySchema
    yield from schema_findings(document, schema, data, ())


def amount_findings(document: Document) -> Iterator[Finding]:
    """Ray's schemas let `.inf` through. For a config that has passed them."""
    for at, application in applications(document):
        for place, options in deployments(application, at):
            line = document.line((*place, "ray_actor_options"))
            if isinstance(
                found := demand_or_error(options["name"], options, document.path, line), Finding
            ):
                yield found


def schema_findings(
    document: Document, model: type[BaseModel], data: Mapping[str, Any], at: Location
) -> list[Finding]:
    try:
        return validate(document, model, data, at=at)[1]
    except (AttributeError, TypeError) as error:
        # Some of Ray's validators use a value before its type has been checked.
        message = f"Ray cannot read this config: {error}"
        remedy = "Check the types in runtime_env and deployments."
        return [document.finding(Code.INVALID_VALUE, at, message, remedy)]


def _replace_bare_deployments(
    document: Document, application: dict[str, Any], at: Location
) -> Iterator[Finding]:
    """Ray's schema would crash on one that is not a mapping."""
    entries = application.get("deployments")
    if not isinstance(entries, list):
        return
    for index, entry in enumerate(entries):
        if not isinstance(entry, dict):
            entries[index] = {"name": str(entry)}
            message = f"a deployment is a mapping with a name, not {entry!r}"
            remedy = "Write `- name: MyDeployment`, with a space after the colon."
            yield document.finding(Code.INVALID_VALUE, (*at, "deployments", index), message, remedy)


def _application_findings(
    document: Document, application: dict[str, Any], at: Location
) -> Iterator[Finding]:
    prefix = application.get("route_prefix")
    if isinstance(prefix, str) and not re.fullmatch(r"/|(/[^{}]*[^/{}])", prefix):
        message = f"route_prefix cannot be {prefix!r}"
        remedy = "Start it with /, and leave out braces and a last /."
        yield document.finding(Code.INVALID_VALUE, (*at, "route_prefix"), message, remedy)
    yield from _runtime_env_findings(document, application, at)
    for place, deployment in deployments(application, at):
        yield from option_findings(document, deployment, place)


def _drop_import_paths(options: dict[str, Any]) -> None:
    for holder in parts([options.get("autoscaling_config"), options.get("request_router_config")]):
        for key in schemas.IMPORTING_KEYS if isinstance(holder, dict) else ():
            holder.pop(key, None)


def option_findings(document: Document, options: dict[str, Any], at: Location) -> Iterator[Finding]:
    """Mistakes in one deployment's options that Ray finds only while it deploys.

    It leaves `options` safe to give to Ray's schemas.
    """
    _drop_import_paths(options)
    actor, scaling = options.get("ray_actor_options"), options.get("autoscaling_config")
    if isinstance(actor, dict):
        yield from _runtime_env_findings(document, actor, (*at, "ray_actor_options"))
        gpus = actor.get("num_gpus")
        if isinstance(gpus, float) and gpus > 1 and not gpus.is_integer():
            message = f"num_gpus cannot be {gpus}: Ray splits only a single GPU"
            remedy = "Use a whole number, or a fraction below 1."
            place = (*at, "ray_actor_options", "num_gpus")
            yield document.finding(Code.INVALID_VALUE, place, message, remedy)
    if isinstance(scaling, dict):
        # The check of the whole finds the unknown keys, and those of the policy.
        keys = AutoscalingConfig.model_fields.keys() - {"policy"}
        known = {key: value for key, value in scaling.items() if key in keys}
        if options.get("num_replicas") == "auto":
            known.setdefault("max_replicas", schemas.AUTO_MAX_REPLICAS)
        yield from schema_findings(document, AutoscalingConfig, known, (*at, "autoscaling_config"))


def _runtime_env_findings(
    document: Document, owner: dict[str, Any], at: Location
) -> Iterator[Finding]:
    runtime_env, at = owner.get("runtime_env"), (*at, "runtime_env")
    if not isinstance(runtime_env, dict):
        return
    for key in runtime_env:
        if key not in schemas.RUNTIME_ENV_KEYS:
            meant = nearest(key, schemas.RUNTIME_ENV_KEYS, 0.8)
            yield document.finding(
                Code.IGNORED_KEY,
                (*at, key),
                f"unknown key {key} directly under runtime_env, which Ray ignores",
                f"Did you mean {meant}?"
                if meant
                else "A variable goes under runtime_env.env_vars.",
                tolerated=True,
            )
    variables = runtime_env.get("env_vars") or {}
    if not isinstance(variables, dict):
        message, remedy = "env_vars is not a mapping", 'Write one `NAME: "value"` to a line.'
        yield document.finding(Code.INVALID_VALUE, (*at, "env_vars"), message, remedy)
        return
    for name, value in variables.items():
        if not isinstance(value, str):
            place = (*at, "env_vars", name)
            message = f"the variable {name} is not text, and Ray takes nothing else"
            remedy = f'Quote it: "{document.text(place) or ""}".'
            yield document.finding(Code.INVALID_VALUE, place, message, remedy)

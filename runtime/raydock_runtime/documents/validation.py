"""Validates a YAML document against a Pydantic model, and explains each mistake in plain words."""

import re
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from raydock_runtime.codes import Code
from raydock_runtime.documents.document import Document, Location
from raydock_runtime.documents.spelling import nearest, suggestion
from raydock_runtime.findings import Finding

Model = TypeVar("Model", bound=BaseModel)

# Keys that Ray has replaced. It ignores the old ones silently.
RENAMED = {
    "max_concurrent_queries": "max_ongoing_requests",
    "target_num_ongoing_requests_per_replica": "target_ongoing_requests",
}
# Keys whose nearest spelling, or whose other home, is not what their writer means.
_MEANT = {**RENAMED, "router_config": "request_router_config", "name": "policy_function"}
_SHORT = reprlib.Repr()
_SHORT.maxstring = 80


@dataclass(frozen=True)
class _UnknownKey:
    """A key that its model lacks."""

    location: Location
    # The models from the top of the document down to the key's own, each with its location.
    around: tuple[tuple[type[BaseModel], Location], ...]
    # The other models that might have stood in its model's place.
    alternatives: tuple[type[BaseModel], ...]

    @property
    def model(self) -> type[BaseModel]:
        return self.around[-1][0]

    @property
    def dropped(self) -> bool:
        return self.model.model_config.get("extra") != "forbid"


def validate(
    document: Document,
    model: type[Model],
    data: Mapping[str, Any] | None = None,
    *,
    at: Location = (),
    context: Any = None,
) -> tuple[Model | None, list[Finding]]:
    """The model, if `data` (by default the whole document) makes one, and every mistake in it.

    An unknown key is an error even where the model would drop it; there it is `tolerated`.
    """
    data = document.data if data is None else data
    unknowns = list(_unknown_keys(data, model, at, ()))
    findings = [_key_finding(document, s) for s in unknowns if not _is_deliberate(document, s)]
    try:
        return model.model_validate(data, context=context), findings
    except ValidationError as error:
        meant = {(*unknown.location[:-1], _meant(unknown)) for unknown in unknowns}
        by_place: dict[Location, list[ErrorDetails]] = {}
        for detail in error.errors(include_url=False):
            location = (*at, *_place(data, detail))
            if detail["type"] != "extra_forbidden" and location not in meant:
                by_place.setdefault(location, []).append(detail)
    # Each arm of a union reports its own failure; the one that got furthest was the one meant.
    outer = {location[:-1] for location in (*by_place, *(unknown.location for unknown in unknowns))}
    for location, details in by_place.items():
        if location not in outer or details[0]["type"] == "value_error":
            findings.append(_value_finding(document, location, details))
    return None, findings


def _arms(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _arms(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [arm for member in get_args(annotation) for arm in _arms(member)]
    return [annotation]


def _models(annotation: Any) -> list[type[BaseModel]]:
    return [a for a in _arms(annotation) if isinstance(a, type) and issubclass(a, BaseModel)]


def _fields(model: type[BaseModel]) -> dict[str, Any]:
    fields = model.model_fields.items()
    return {field.alias or name: field.annotation for name, field in fields if not field.exclude}


def _tags(model: type[BaseModel]) -> dict[str, Any]:
    """The keys with one possible value, by which a union tells its models apart."""
    return {
        key: get_args(annotation)[0]
        for key, annotation in _fields(model).items()
        if get_origin(annotation) is Literal and len(get_args(annotation)) == 1
    }


def _likeness(model: type[BaseModel], value: Mapping[str, Any]) -> tuple[bool, int]:
    tagged = all(value.get(key) == tag for key, tag in _tags(model).items())
    return tagged, len(value.keys() & _fields(model))


def _unknown_keys(
    value: Any,
    annotation: Any,
    location: Location,
    around: tuple[tuple[type[BaseModel], Location], ...],
) -> Iterator[_UnknownKey]:
    models = _models(annotation)
    if isinstance(value, Mapping) and models:
        model = max(models, key=lambda m: _likeness(m, value))
        around, fields = (*around, (model, location)), _fields(model)
        for key, child in value.items():
            if key in fields:
                yield from _unknown_keys(child, fields[key], (*location, key), around)
            elif key not in model.model_fields and model.model_config.get("extra") != "allow":
                yield _UnknownKey((*location, key), around, tuple(models))
    elif isinstance(value, Mapping | list):
        children = value.items() if isinstance(value, Mapping) else enumerate(value)
        holders = [arm for arm in _arms(annotation) if get_args(arm)]
        for key, child in children if holders else ():
            *_, item = (each for each in get_args(holders[0]) if each is not ...)
            yield from _unknown_keys(child, item, (*location, key), around)


def _is_deliberate(document: Document, unknown: _UnknownKey) -> bool:
    """A top-level key that only holds YAML anchors, or a private one that `serve build` wrote."""
    holds_anchors = len(unknown.location) == 1 and document.is_template(unknown.location)
    return unknown.dropped and (holds_anchors or str(unknown.location[-1]).startswith("_"))


def _meant(unknown: _UnknownKey) -> str | None:
    key, fields = unknown.location[-1], _fields(unknown.model)
    return _MEANT[str(key)] if _MEANT.get(str(key)) in fields else nearest(key, fields)


def _key_finding(document: Document, unknown: _UnknownKey) -> Finding:
    *parent, key = unknown.location
    model, dropped = unknown.model, unknown.dropped
    place = f"under {dotted(parent)}" if parent else "at the top level"
    message = f"unknown key {key} {place}{', which Ray ignores' if dropped else ''}"
    remedy = None if _MEANT.get(str(key)) in _fields(model) else _home(unknown, str(key))
    if not remedy and (meant := _meant(unknown)):
        remedy = f"It is now called {meant}." if key in RENAMED else f"Did you mean {meant}?"
    remedy = remedy or _home(unknown, str(key), roughly=True) or suggestion(key, _fields(model))
    code = Code.IGNORED_KEY if dropped else Code.UNKNOWN_KEY
    return document.finding(code, unknown.location, message, remedy, tolerated=dropped)


def _home(unknown: _UnknownKey, key: str, *, roughly: bool = False) -> str | None:
    """Where else the key is valid: most often it is indented one level too far, or too little."""
    for other in unknown.alternatives:
        for tag, value in _tags(other).items() if key in _fields(other) else ():
            return f"Remove it: it is for `{tag}: {value}` only."
    if key == "env_vars" and "runtime_env" in _fields(unknown.model):
        return "Move it under runtime_env."
    places: list[tuple[type[BaseModel], Location]] = []
    for model, location in reversed(unknown.around):
        places.append((model, location))
        for name, annotation in _fields(model).items():
            places += [(inner, (*location, name)) for inner in _models(annotation)]
    for model, location in places:
        fields = _fields(model)
        found = nearest(key, fields, 0.85) if roughly else key in fields and key
        if found:
            verb = "Move it" if found == key else f"Write {found}"
            return f"{verb} {f'under {dotted(location)}' if location else 'to the top level'}."
    return None


def _place(data: Any, detail: ErrorDetails) -> Location:
    """Pydantic's location, less the names that it gives to the arms of unions."""
    steps = []
    for step in detail["loc"]:
        in_list = isinstance(data, list) and isinstance(step, int)
        if in_list or (isinstance(data, Mapping) and step in data):
            steps.append(step)
            data = data[step]
    if detail["type"] == "missing":
        steps.append(detail["loc"][-1])
    elif detail["type"].startswith("union_tag"):
        steps.append(detail["ctx"]["discriminator"].strip("'"))
    return tuple(steps)


def _value_finding(document: Document, location: Location, details: list[ErrorDetails]) -> Finding:
    detail = next((d for d in details if not d["type"].endswith("_type")), details[0])
    kind, name, facts = detail["type"], dotted(location) or "the file", detail.get("ctx", {})
    if kind in ("missing", "union_tag_not_found"):
        remedy = f"Add {location[-1]}."
        return document.finding(Code.MISSING_KEY, location, f"{name} is missing", remedy)
    invalid = partial(document.finding, Code.INVALID_VALUE, location)
    if kind in ("literal_error", "enum", "union_tag_invalid"):
        value = facts.get("tag", detail["input"])
        listed = facts.get("expected_tags") or facts["expected"].replace(" or ", ", ")
        choices = [choice.strip("'") for choice in listed.split(", ")]
        return invalid(f"{name} cannot be {value!r}", suggestion(value, choices))
    if kind in ("value_error", "assertion_error"):
        message, remedy = [*re.split(r"[.;] ", str(facts["error"]), maxsplit=1), ""][:2]
        remedy = remedy and f"{remedy[0].upper()}{remedy[1:].rstrip('.')}."
        prefix = f"{name}: " if location else ""
        return invalid(prefix + message.rstrip("."), remedy)
    shown = "empty" if detail["input"] is None else _SHORT.repr(detail["input"])
    return invalid(f"{name} cannot be {shown}", _expectation(detail))


def _expectation(detail: ErrorDetails) -> str:
    plain = {
        "dict_type": "Give `key: value` lines, indented under it, with a space after each colon.",
        "list_type": "Give a list: start each item with a hyphen and a space.",
        "string_type": "Give text, in quotes if it looks like a number or a boolean.",
    }
    kind = "dict_type" if detail["type"].startswith("model_") else detail["type"]
    kind = "list_type" if kind == "tuple_type" else kind
    return plain.get(kind, f"{detail['msg'].replace('Input should', 'It should')}.")


def dotted(location: Location | list[Any]) -> str:
    parts = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
    return "".join(parts).removeprefix(".")

"""`extends`: an environment file laid over another, with each value's own file and line."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raydock_runtime.codes import Code
from raydock_runtime.documents.document import Document, Location, read_document
from raydock_runtime.documents.spelling import suggestion
from raydock_runtime.findings import RaydockError

KEY = "extends"
SUFFIXES = (".yaml", ".yml")
MAX_FILES = 16
# Here null is a value, and not the default.
_NULL_IS_A_VALUE = {("request_retention_days",)}


@dataclass(frozen=True, kw_only=True)
class _Extended(Document):
    own: Document
    base: Document

    def source(self, location: Sequence[Any]) -> Document:
        base, depth = self.base.source(location), self.own.depth(location)
        value: Any = self.own.data
        for step in location[:depth]:
            value = value.get(step) if isinstance(value, dict) else []
        if depth and self.own.is_blank(location[:depth]):
            inherited = base.depth(location) >= depth
        else:
            inherited = isinstance(value, dict) and base.depth(location) > depth
        return base if inherited else self.own


def read_environment_document(path: Path, extenders: tuple[Path, ...] = ()) -> Document:
    """The file over all that it extends. Raises `RaydockError`."""
    own = read_document(path)
    if own.data.get(KEY) is None:
        return own
    chain = (*extenders, path)
    base = read_environment_document(_base_path(own, chain), chain)
    return _Extended(
        path,
        _merged(base.data, own.data, own, ()),
        (*base.findings, *own.findings),
        own=own,
        base=base,
    )


def _base_path(document: Document, chain: tuple[Path, ...]) -> Path:
    def refusal(code: Code, message: str, remedy: str) -> RaydockError:
        return RaydockError.of([document.finding(code, (KEY,), message, remedy)])

    if not (name := document.text((KEY,))):
        remedy = "Write it as `extends: dev`. That file may extend another."
        raise refusal(Code.INVALID_VALUE, "extends takes one name or path", remedy)
    folder = document.path.parent
    endings = ("",) if name.lower().endswith(SUFFIXES) else SUFFIXES
    paths = (Path(os.path.normpath(folder / f"{name}{ending}")) for ending in endings)
    found = list(filter(os.path.isfile, paths))
    if not found:
        files = sorted({*folder.glob("*.y*ml"), *folder.glob("*/*.y*ml")} - {document.path})
        names = [path.relative_to(folder).with_suffix("").as_posix() for path in files]
        remedy = f"A path starts at this file's folder. {suggestion(name, names)}"
        raise refusal(Code.MISSING_ENVIRONMENT, f"there is no {name} to extend", remedy)
    if len(found) > 1:
        message = f"{name} may be {found[0].name} or {found[1].name}"
        raise refusal(Code.DUPLICATE_ENVIRONMENT, message, "Delete or rename one.")
    if any(map(found[0].samefile, chain)):
        circle = " extends ".join(path.name for path in (*chain, found[0]))
        raise refusal(Code.INVALID_VALUE, f"this is a circle: {circle}", "Remove one `extends`.")
    if len(chain) == MAX_FILES:
        message = f"over {MAX_FILES} files extend each other"
        raise refusal(Code.INVALID_VALUE, message, "Merge some of them.")
    return found[0]


def _merged(
    base: dict[str, Any], over: dict[str, Any], own: Document, at: Location
) -> dict[str, Any]:
    """Mappings merge key by key, null removes a key, and anything else replaces it."""
    merged = dict(base)
    for key, value in over.items():
        here = (*at, key)
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value, own, here)
        elif key in base and own.is_blank(here):
            # Commenting out a service's last override must not delete the service.
            continue
        elif key in base and value is None and here not in _NULL_IS_A_VALUE:
            del merged[key]
        else:
            merged[key] = value
    return merged

"""The libraries that a uv.lock gives one machine."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding, RaydockError

Table = Mapping[str, Any]
# The values that markers see. Those that are left out are this machine's.
Machine = Mapping[str, str]

FOLDER_SOURCES = ("editable", "directory", "virtual")
RELOCK = "Run `uv lock`, and commit the result."
_GPU_LIBRARIES = re.compile(r"nvidia-|cuda-|triton$")


@dataclass(frozen=True)
class Locked:
    name: str
    # Empty for a source folder whose build decides it.
    version: str
    source: Table
    line: int

    @property
    def path(self) -> str | None:
        """The file or folder that it comes from, if not from a server."""
        keys = (*FOLDER_SOURCES, "path", "registry")
        named = (str(self.source[key]) for key in keys if key in self.source)
        return next((name for name in named if "://" not in name), None)

    def is_held(self, held: Mapping[str, str]) -> bool:
        """Whether that release is installed. A label such as +cpu names a build of one release."""
        if not (self.version and self.name in held and "registry" in self.source):
            return False
        return Version(self.version).public == Version(held[self.name]).public


@dataclass(frozen=True)
class Lock:
    path: Path
    data: Table
    project: Table
    # Each library that the lock has for any machine, with its table.
    entries: tuple[tuple[Locked, Table], ...]
    # The table of the project itself. A workspace may have no project at its top.
    own: Table

    def libraries(self, machine: Machine, held: Mapping[str, str]) -> list[Locked]:
        """What the project's dependencies need there, without its groups and extras.

        A torch that is `held` has the GPU libraries that it needs, so the lock's are left out.
        """
        pending = list(self.own.get("dependencies", ()))
        found: dict[tuple[str, str], Locked] = {}
        for edge in pending:
            if not applies(edge.get("marker"), machine):
                continue
            for library, table in self._targets(edge):
                for extra in ("", *edge.get("extra", ())):
                    if (library.name, extra) not in found:
                        found[library.name, extra] = library
                        pending += _edges(library, table, extra, held)
        return list({library.name: library for library in found.values()}.values())

    def _targets(self, edge: Table) -> Iterator[tuple[Locked, Table]]:
        """An edge gives a version and a source only where the lock has several of that name."""
        for library, table in self.entries:
            keys = edge.keys() & {"name", "version", "source"}
            if table is not self.own and all(edge[key] == table.get(key) for key in keys):
                yield library, table


def _edges(library: Locked, table: Table, extra: str, held: Mapping[str, str]) -> list[Table]:
    if extra:
        return list(table.get("optional-dependencies", {}).get(extra, ()))
    complete = library.name == "torch" and library.is_held(held)
    edges = table.get("dependencies", ())
    return [edge for edge in edges if not (complete and _GPU_LIBRARIES.match(edge["name"]))]


def applies(marker: object, machine: Machine) -> bool:
    return not marker or Marker(str(marker)).evaluate({**machine, "extra": ""})


def read_lock(root: Path) -> Lock:
    """Raises `RaydockError` where either file cannot be read."""
    path = root / contract.LOCK_FILE
    _, project = _read_toml(root / contract.PROJECT_FILE, "Fix this line.")
    text, data = _read_toml(path, f"Delete it, if a merge broke it. {RELOCK}")
    starts = [n for n, line in enumerate(text.splitlines(), 1) if line.strip() == "[[package]]"]
    try:
        if data["version"] != 1:
            raise ValueError(data["version"])
        entries = tuple(
            (_locked(table, start + 1), table)
            for table, start in zip(data.get("package", ()), starts, strict=True)
        )
        own: Table = next((table for library, table in entries if library.path == "."), {})
        lock = Lock(path, data, project, entries, own)
        lock.libraries({}, {})
    except (AttributeError, KeyError, TypeError, ValueError):
        finding = Finding(
            "error",
            "this is not a lock that Raydock's uv reads",
            RELOCK,
            path,
            1,
            code=Code.INVALID_REQUIREMENT,
        )
        raise RaydockError.of([finding]) from None
    return lock


def _locked(table: Table, line: int) -> Locked:
    version = str(Version(table["version"])) if "version" in table else ""
    return Locked(canonicalize_name(table["name"]), version, dict(table["source"]), line)


def _read_toml(path: Path, remedy: str) -> tuple[str, Table]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except UnicodeError:
        message, remedy, line = "the file is not UTF-8", "Save it as UTF-8.", None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"line (\d+)", str(error))
        message = f"not valid TOML: {str(error).partition(' (at ')[0]}"
        line = int(place[1]) if place else len(text.splitlines())
    finding = Finding("error", message, remedy, path, line, code=Code.INVALID_REQUIREMENT)
    raise RaydockError.of([finding])

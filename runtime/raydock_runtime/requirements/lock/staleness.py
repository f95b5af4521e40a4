"""Whether a uv.lock was made from the pyproject.toml beside it.

`uv lock --check` would need the network, and a Python that the project allows.
"""

import re
from collections.abc import Iterable, Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding
from raydock_runtime.requirements.lock.file import (
    FOLDER_SOURCES,
    RELOCK,
    Lock,
    Machine,
    Table,
    applies,
)

# A name, its extras, and its versions or else the place that it comes from.
_Wish = tuple[str, frozenset[str], SpecifierSet | str]
_RULES = {"constraint-dependencies": "constraints", "override-dependencies": "overrides"}
_ELSEWHERE = "elsewhere"


def stale_findings(lock: Lock, machine: Machine) -> Iterator[Finding]:
    """Only what `machine` would install counts, so an edit of a dev group does not."""
    try:
        yield from _differences(lock, machine)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        message = f"the dependencies cannot be read: {error}"
        remedy = "Run `uv lock`, which names the mistake."
        yield _finding(lock, "dependencies", Code.INVALID_REQUIREMENT, message, remedy)


def _differences(lock: Lock, machine: Machine) -> Iterator[Finding]:
    project, uv = lock.project.get("project", {}), lock.project.get("tool", {}).get("uv", {})
    sources: Table = {
        canonicalize_name(name): source for name, source in uv.get("sources", {}).items()
    }
    manifest = lock.data.get("manifest", {})
    pairs = [(uv.get(key, []), manifest.get(name, [])) for key, name in _RULES.items()]
    if "dependencies" not in project.get("dynamic", ()):
        recorded = lock.own.get("metadata", {}).get("requires-dist", [])
        pairs.append((project.get("dependencies", []), recorded))
    for texts, recorded in pairs:
        wished = {}
        for text in texts:
            try:
                wanted = Requirement(text)
            except InvalidRequirement:
                message = f"{text[:80]!r} is not a requirement"
                remedy = "Write a name, with any version after == or >=."
                yield _finding(lock, text, Code.INVALID_REQUIREMENT, message, remedy)
                return
            if applies(wanted.marker, machine):
                wished[_wish(wanted, sources, machine)] = text
        locked = set(_recorded(recorded, machine))
        for wish in sorted(wished.keys() - locked, key=wished.__getitem__):
            message = f"{contract.LOCK_FILE} is stale: it was not made for {wish[0]} as it is here"
            yield _finding(lock, wished[wish], Code.STALE_LOCK, message, RELOCK)
        for name in sorted({wish[0] for wish in locked} - {wish[0] for wish in wished}):
            message = f"{contract.LOCK_FILE} is stale: it still has {name}"
            yield _finding(lock, "dependencies", Code.STALE_LOCK, message, RELOCK)


def _wish(wanted: Requirement, sources: Table, machine: Machine) -> _Wish:
    name = canonicalize_name(wanted.name)
    given = sources.get(name, [])
    choices = given if isinstance(given, list) else [given]
    general = (each for each in choices if not each.keys() & {"extra", "group"})
    source: Table = next((each for each in general if applies(each.get("marker"), machine)), {})
    place = _ELSEWHERE if wanted.url or source.keys() & {"git", "url", "path", "workspace"} else ""
    return name, frozenset(map(canonicalize_name, wanted.extras)), place or wanted.specifier


def _recorded(entries: Iterable[Table], machine: Machine) -> Iterator[_Wish]:
    for entry in entries:
        if applies(entry.get("marker"), machine):
            direct = entry.keys() & {"git", "url", "path", *FOLDER_SOURCES}
            versions = _ELSEWHERE if direct else SpecifierSet(entry.get("specifier", ""))
            yield entry["name"], frozenset(entry.get("extras", ())), versions


def _finding(lock: Lock, words: str, code: Code, message: str, remedy: str) -> Finding:
    """At the line of pyproject.toml that has `words`, as a whole value or as a key."""
    path = lock.path.with_name(contract.PROJECT_FILE)
    pattern = re.compile(rf"""["']{re.escape(words)}["']|^{re.escape(words)}\s*=""")
    lines = enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1)
    line = next((number for number, text in lines if pattern.search(text)), None)
    return Finding("error", message, remedy, path, line, tolerated=True, code=code)

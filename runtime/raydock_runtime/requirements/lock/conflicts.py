"""A uv.lock against the Python, the Ray and the vLLM that it must run with."""

import platform
from collections.abc import Collection, Iterator, Mapping
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding, Severity
from raydock_runtime.requirements.lock.file import Lock, Machine
from raydock_runtime.requirements.lock.staleness import stale_findings

Needs = Mapping[str, SpecifierSet]


def needs_of(distribution: str, machine: Machine) -> dict[str, SpecifierSet]:
    """The versions that an installed library allows its dependencies. Ray's are those of Serve."""
    needs: dict[str, SpecifierSet] = {}
    for need in map(Requirement, requires(distribution) or ()):
        if need.marker is None or need.marker.evaluate({**machine, "extra": "serve"}):
            name = canonicalize_name(need.name)
            needs[name] = needs.get(name, SpecifierSet()) & need.specifier
    return needs


def lock_findings(
    lock: Lock, machine: Machine, held: Mapping[str, str], kept: Mapping[str, Needs]
) -> Iterator[Finding]:
    """`held` are the installed versions. `kept` has what stays at those, with what each needs."""
    yield from stale_findings(lock, machine)
    yield from _python_findings(lock, machine)
    for library in lock.libraries(machine, held):
        name, pin = library.name, f"{library.name} {library.version}"
        if library.is_held(held):
            continue
        if name in kept:
            message = f"the lock has {pin}, but the runtime keeps {held[name]}"
            remedy = f"To test what you deploy, run {_add([name], held)}."
            severity: Severity = "warning"
        elif owners := [
            owner
            for owner, needs in kept.items()
            if library.version
            and not needs.get(name, SpecifierSet()).contains(library.version, True)
        ]:
            owner = owners[0]
            message = f"the lock has {pin}, but {owner} {held[owner]} needs {kept[owner][name]}"
            remedy = f"Run {_add(owners, held)}, so that the lock suits it."
            severity = "error"
        else:
            continue
        yield Finding(
            severity, message, remedy, lock.path, library.line, code=Code.CONFLICTS_WITH_RAY
        )


def _add(names: Collection[str], held: Mapping[str, str]) -> str:
    pins = (f"'{'ray[serve]' if name == 'ray' else name}=={held[name]}'" for name in names)
    return f"`uv add {' '.join(pins)}`"


def _python_findings(lock: Lock, machine: Machine) -> Iterator[Finding]:
    python = machine.get("python_full_version") or platform.python_version()
    allowed = str(lock.data.get("requires-python", ""))
    minor = python.rpartition(".")[0]
    # The image's patch release is not pinned, so any of them may be the one.
    try:
        if not (SpecifierSet(allowed) & f"=={minor}.*").is_unsatisfiable():
            return
    except InvalidSpecifier:
        pass
    lines = enumerate(lock.path.read_text(encoding="utf-8-sig").splitlines(), 1)
    line = next(number for number, text in lines if "requires-python" in text)
    message = f"the lock is for Python {allowed}, and the model runs on {minor}"
    remedy = f"Allow {minor} in {contract.PROJECT_FILE}'s requires-python, and run `uv lock`."
    if not machine:
        remedy += " Or, outside a container, use --docker."
    yield Finding("error", message, remedy, lock.path, line, code=Code.INVALID_REQUIREMENT)

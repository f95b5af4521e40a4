"""Which files of a package go into its image, so that what they list is installed only once."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from raydock_images.families import MARKERS
from raydock_runtime import contract
from raydock_runtime.findings import Finding, RaydockError
from raydock_runtime.requirements.file import ARCHIVES, read_requirements
from raydock_runtime.requirements.lock.file import read_lock
from raydock_runtime.requirements.source import is_lock, requirements_file
from raydock_runtime.requirements.system import read_system_packages

_CREDENTIALS = "it holds credentials, which an image would keep"
_BOOT_ONLY = {
    "it uses a variable, which is set only where the service runs": re.compile(r"\$\{"),
    _CREDENTIALS: re.compile(r"://[^/\s]+@"),
}
_INSTALLER_VARIABLES = ("PIP_", "UV_", contract.CODEARTIFACT_ARN)


@dataclass(frozen=True)
class Baking:
    """The files to install from, by their path in the package, and why the boot must install."""

    files: Mapping[str, Path] = field(default_factory=dict)
    obstacle: str | None = None


class _BootOnlyError(Exception):
    pass


def plan_baking(package: Path, variables: Iterable[str] = ()) -> Baking:
    """What to bake for the folder `package`, run with variables of these names."""
    root = Path(os.path.normpath(package.absolute()))
    system = system_files(root)
    if (listed := requirements_file(root)) is None:
        return Baking(system)
    # A build would not see these, and so would ask a public index for a private name.
    if name := next((name for name in variables if name.startswith(_INSTALLER_VARIABLES)), None):
        return Baking(system, f"{name} applies only where the service runs")
    try:
        files = [listed, *(_locked_files(root) if is_lock(listed) else _listed_files(root))]
    except (_BootOnlyError, OSError) as error:
        return Baking(system, str(error))
    return Baking({**system, **{path.relative_to(root).as_posix(): path for path in files}})


def system_files(package: Path) -> dict[str, Path]:
    """code/packages.txt, if it lists anything. Nothing keeps it out of an image."""
    file = package / contract.SYSTEM_PACKAGES_FILE
    return {contract.SYSTEM_PACKAGES_FILE: file} if any(read_system_packages(file)) else {}


def _listed_files(root: Path) -> Iterator[Path]:
    for line in read_requirements(root):
        if isinstance(line, Finding):
            raise _BootOnlyError(line.message)
        for obstacle, pattern in _BOOT_ONLY.items():
            if pattern.search(line.text):
                raise _BootOnlyError(obstacle)
        if line.local_index:
            raise _BootOnlyError(f"the index {line.local_index} is a folder, which a build lacks")
        if name := line.include or line.local_path or line.links:
            yield from _files_at(root, name, line.places(root), links=bool(line.links))


def _locked_files(root: Path) -> Iterator[Path]:
    try:
        lock = read_lock(root)
    except RaydockError as error:
        raise _BootOnlyError(error.findings[0].message) from None
    yield root / contract.PROJECT_FILE
    if _BOOT_ONLY[_CREDENTIALS].search(repr([lock.project, lock.data])):
        raise _BootOnlyError(_CREDENTIALS)
    for library in lock.libraries(MARKERS, {}):
        if name := library.path:
            place = Path(os.path.normpath(root / name))
            yield from _files_at(root, name, [place], links="registry" in library.source)


def _files_at(root: Path, name: str, places: list[Path], *, links: bool) -> list[Path]:
    path = next((p for p in places if p.is_relative_to(root) and p.exists()), None)
    if path is None or name.startswith("/"):
        raise _BootOnlyError(f"{name} is not a relative path inside the package")
    if path.is_file() and links and not path.name.endswith(ARCHIVES):
        raise _BootOnlyError(f"{name} is a page of links, which may name any file")
    if path.is_file():
        return [path]
    if links:
        return [file for file in path.glob("*") if file.name.endswith(ARCHIVES)]
    raise _BootOnlyError(f"{name} is a source folder, and model code stays out of images")

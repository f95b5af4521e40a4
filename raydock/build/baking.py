"""Which files of a package go into its image, so that its requirements are installed only once."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from raydock_runtime.contract import CODE_DIR, CODEARTIFACT_ARN, REQUIREMENTS_FILE
from raydock_runtime.requirements.file import ARCHIVES, read_lines

_BOOT_ONLY = {
    "it uses a variable, which is set only where the service runs": re.compile(r"\$\{"),
    "it holds credentials, which an image would keep": re.compile(r"://[^/\s]+@"),
}
_INSTALLER_VARIABLES = ("PIP_", "UV_", CODEARTIFACT_ARN)


@dataclass(frozen=True)
class Baking:
    """The files to install from, by their path in the package; or why the boot must install."""

    files: Mapping[str, Path] = field(default_factory=dict)
    obstacle: str | None = None


class _BootOnlyError(Exception):
    pass


def plan_baking(package: Path, variables: Iterable[str] = ()) -> Baking:
    """What to bake for the folder `package`, run with variables of these names."""
    root = Path(os.path.normpath(package.absolute()))
    if not (root / REQUIREMENTS_FILE).is_file():
        return Baking()
    # A build would not see these, and so would ask a public index for a private name.
    if name := next((name for name in variables if name.startswith(_INSTALLER_VARIABLES)), None):
        return Baking(obstacle=f"{name} applies only where the service runs")
    try:
        files = list(_files_for(root / REQUIREMENTS_FILE, root, set()))
    except (_BootOnlyError, UnicodeError, OSError) as error:
        return Baking(obstacle=str(error))
    return Baking({path.relative_to(root).as_posix(): path for path in files})


def _files_for(requirements: Path, root: Path, seen: set[Path]) -> Iterator[Path]:
    if requirements in seen:
        return
    seen.add(requirements)
    yield requirements
    for line in read_lines(requirements):
        for obstacle, pattern in _BOOT_ONLY.items():
            if pattern.search(line.text):
                raise _BootOnlyError(obstacle)
        if line.include:
            yield from _files_for(_find_file(line.include, [requirements.parent], root), root, seen)
        elif line.local_path:
            yield _find_file(line.local_path, [root / CODE_DIR, root], root)
        elif line.links:
            folder = _find(line.links, [requirements.parent, root / CODE_DIR, root], root)
            yield from (path for path in folder.glob("*") if path.name.endswith(ARCHIVES))


def _find(name: str, folders: list[Path], root: Path) -> Path:
    for folder in folders:
        path = Path(os.path.normpath(folder / name))
        if path.is_relative_to(root) and path.exists():
            return path
    raise _BootOnlyError(f"{name} is not a relative path inside the package")


def _find_file(name: str, folders: list[Path], root: Path) -> Path:
    path = _find(name, folders, root)
    if not path.is_file():
        raise _BootOnlyError(f"{name} is a source folder, and model code stays out of images")
    return path

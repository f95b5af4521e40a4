"""Which files of a package go into its image, so that its requirements are installed only once."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from raydock_runtime.contract import CODEARTIFACT_ARN, REQUIREMENTS_FILE
from raydock_runtime.findings import Finding
from raydock_runtime.requirements.file import ARCHIVES, read_requirements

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
        files = list(_files_for(root))
    except (_BootOnlyError, OSError) as error:
        return Baking(obstacle=str(error))
    return Baking({path.relative_to(root).as_posix(): path for path in files})


def _files_for(root: Path) -> Iterator[Path]:
    yield root / REQUIREMENTS_FILE
    for line in read_requirements(root):
        if isinstance(line, Finding):
            raise _BootOnlyError(line.message)
        for obstacle, pattern in _BOOT_ONLY.items():
            if pattern.search(line.text):
                raise _BootOnlyError(obstacle)
        if not (name := line.include or line.local_path or line.links):
            continue
        path = next((p for p in line.places(root) if p.is_relative_to(root) and p.exists()), None)
        if path is None:
            raise _BootOnlyError(f"{name} is not a relative path inside the package")
        if line.links:
            yield from (file for file in path.glob("*") if file.name.endswith(ARCHIVES))
        elif path.is_file():
            yield path
        else:
            raise _BootOnlyError(f"{name} is a source folder, and model code stays out of images")

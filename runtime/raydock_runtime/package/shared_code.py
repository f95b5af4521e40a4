"""raydock.yaml: the code that a package takes from elsewhere in its repository.

An archive has that code beside the package's own files, and no raydock.yaml.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.documents.document import read_document
from raydock_runtime.documents.spelling import nearest
from raydock_runtime.documents.validation import validate
from raydock_runtime.findings import RaydockError

KEY = "shared_code"


class _PackageFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    shared_code: list[str] | None = None


def shared_code(root: Path) -> list[Path]:
    """Each folder or module that the package at `root` lists. Raises `RaydockError`."""
    if not (root / contract.PACKAGE_FILE).is_file():
        return []
    document = read_document(root / contract.PACKAGE_FILE)
    file, findings = validate(document, _PackageFile)
    findings += document.findings
    home = root.resolve()
    paths: list[Path] = []
    for index, entry in enumerate((file and file.shared_code) or ()):
        path = Path(os.path.normpath(home / entry))
        if fault := _misplaced(entry, path, home) or _unimportable(path, home, paths):
            findings.append(document.finding(Code.INVALID_SHARED_CODE, (KEY, index), *fault))
        elif path not in paths:
            paths.append(path)
    if findings:
        raise RaydockError.of(findings)
    return paths


def _misplaced(entry: str, path: Path, home: Path) -> tuple[str, str] | None:
    if entry.startswith(("/", "~")):
        remedy = "Write it from the package's folder, as in ../../common."
        return f"{entry} is not a relative path, so it holds only on this machine", remedy
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        return f"there is nothing at {entry}", _where_to_look(entry, path, home)
    if path.resolve().is_relative_to(home):
        return f"{entry} is in the package already", "Remove this line."
    if home.is_relative_to(path.resolve()):
        return f"{entry} contains the package", "Name the folder that you import, and no more."
    return None


def _where_to_look(entry: str, path: Path, home: Path) -> str:
    if "\\" in entry:
        return "Separate folders with /."
    tail = Path(*(part for part in Path(entry).parts if part != ".."))
    for folder in home.parents:
        if os.path.exists(folder / tail):  # noqa: PTH110
            return f"Did you mean {os.path.relpath(folder / tail, home)}?"
    beside = path.parent.iterdir() if os.path.isdir(path.parent) else ()  # noqa: PTH112
    if meant := nearest(path.name, (each.name for each in beside)):
        return f"Did you mean {Path(entry).with_name(meant)}?"
    return "A path starts at the package's folder."


def _unimportable(path: Path, home: Path, earlier: Iterable[Path]) -> tuple[str, str] | None:
    name = path.name if path.is_dir() else path.stem
    if not name.isidentifier() or not (path.is_dir() or path.suffix == ".py"):
        remedy = "Name the folder or .py file whose name follows `import`."
        return f"Python cannot import {path.name}", remedy
    for folder in (home, home / contract.CODE_DIR, *(each.parent for each in earlier)):
        for other in (folder / name, folder / f"{name}.py"):
            if other != path and other.exists():
                return f"{os.path.relpath(other, home)} has the name {name} too", "Rename one."
    return None

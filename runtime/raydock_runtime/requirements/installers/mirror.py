"""A stand-in for a package, in which its source folders can be built.

A build writes beside its source. A package is often read-only, and what one build left there
would answer for the next.
"""

import shutil
from collections.abc import Collection
from pathlib import Path

_LARGEST_COPY = 2**20
_PROJECT_FILES = ("pyproject.toml", "setup.py")


def mirror(original: Path, copy: Path, built: Collection[Path]) -> Path:
    """Copies the files and folders in `built`, and links to the rest of `original`."""
    copy.mkdir()
    is_project = any((original / name).is_file() for name in _PROJECT_FILES)
    for entry in original.iterdir():
        target = copy / entry.name
        inside = any(map(entry.is_relative_to, built))
        if inside and is_project and entry.name == "build" and not any(entry.glob("*.py")):
            continue
        if inside and entry.name.endswith((".egg-info", "__pycache__")):
            continue
        leads_there = any(path.is_relative_to(entry) for path in built)
        if entry.is_dir() and (leads_there or (inside and _is_source(entry, copy))):
            mirror(entry, target, built)
        elif inside and entry.is_file() and entry.stat().st_size <= _LARGEST_COPY:
            shutil.copyfile(entry, target)
            target.chmod(entry.stat().st_mode | 0o200)
        else:
            target.symlink_to(entry)
    return copy


def _is_source(folder: Path, copy: Path) -> bool:
    is_tool = folder.name.startswith(".") or (folder / "pyvenv.cfg").exists()
    return not (is_tool or copy.is_relative_to(folder))

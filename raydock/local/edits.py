"""Notices edits to the files that a package ships, wherever they lie."""

import importlib.util
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchfiles import watch

from raydock.bundle.contents import IGNORE_FILE, contents, is_unwanted
from raydock_runtime import contract
from raydock_runtime.findings import RaydockError

_QUIET_MS = 200

# Each file's real path and state, by its name in the package.
_Snapshot = dict[str, tuple[Path, tuple[int, ...]]]


def edits(package: Path) -> Iterator[set[str]]:
    """The names of the files that changed since this call, or none after each quiet moment."""
    return _edits(package, _snapshot(package, {}))


def _edits(package: Path, seen: _Snapshot) -> Iterator[set[str]]:
    while True:
        folders = _folders(package, seen)
        # A folder may go between the listing and the watch.
        with suppress(FileNotFoundError):
            for count, events in enumerate(_events(folders)):
                # An event only says when to look, so it does not matter how an editor saves.
                look = events or not count
                before, seen = seen, _snapshot(package, seen) if look else seen
                changed = {n for n in before.keys() | seen.keys() if before.get(n) != seen.get(n)}
                _forget_bytecode(changed, seen)
                yield changed
                if look and _folders(package, seen) != folders:
                    break


def _events(folders: set[Path]) -> Iterator[bool]:
    # Not recursive: a package's folder may hold a virtual environment or a data set.
    batches = watch(
        *folders,
        watch_filter=None,
        recursive=False,
        yield_on_timeout=True,
        rust_timeout=_QUIET_MS,
        ignore_permission_denied=True,
    )
    return map(bool, batches)


def _snapshot(package: Path, before: _Snapshot) -> _Snapshot:
    try:
        files = contents(package).files
    except RaydockError:
        # One of the two lists below is broken, and loading the package says how.
        files = {name: path for name, (path, _) in before.items()}
    snapshot: _Snapshot = {}
    lists = {name: package / name for name in (contract.PACKAGE_FILE, IGNORE_FILE)}
    for name, path in (files | lists).items():
        with suppress(OSError):
            stat = path.stat()
            snapshot[name] = path, (stat.st_mtime_ns, stat.st_size, stat.st_ino)
    return snapshot


def _folders(package: Path, files: _Snapshot) -> set[Path]:
    """Those that hold the files, and those just below, where a new file may appear."""
    paths = [path for path, _ in files.values()]
    holders = {package, *(p.parent for p in paths), *(p.resolve().parent for p in paths)}
    below = {path for folder in holders for path in folder.glob("*/") if not is_unwanted(path)}
    # If the package itself goes, as with a change of branch, its return shows in the folder above.
    above = next(filter(Path.is_dir, package.absolute().parents))
    return {folder.resolve() for folder in {above, *holders, *below} if folder.is_dir()}


def _forget_bytecode(names: set[str], files: _Snapshot) -> None:
    """Python would miss an edit that keeps a file's size, within a second of the one before."""
    for name in names & files.keys():
        if name.endswith(".py"):
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(files[name][0]))).unlink()

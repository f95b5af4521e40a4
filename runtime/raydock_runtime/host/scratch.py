"""The folder that one runtime writes in: sockets, Ray's files, installed requirements."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

HEALTH_URL_FILE = "health-url"
_PREFIX = "raydock-run-"
# Not TMPDIR: Ray's sockets sit 70 bytes below the folder, and a socket's path is limited to 104.
_PARENT = Path("/tmp")
_LOG_BUDGET = 100 * 2**20
# Counting a small log as this much bounds the number of files too.
_LOG_FLOOR = 2**18


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder, removed afterwards, as are those that killed runtimes left behind."""
    for folder in _own_folders():
        if not _in_use(folder):
            shutil.rmtree(folder, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_PARENT))
    try:
        with (folder / "claim").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Named only once held, or a runtime starting beside this one could take it for stale.
            (folder / "claim").rename(folder / "lock")
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def live_folders() -> list[Path]:
    """The folders of this user's running runtimes."""
    return [folder for folder in _own_folders() if _in_use(folder)]


def _own_folders() -> list[Path]:
    return [lock.parent for lock in _PARENT.glob(f"{_PREFIX}*/lock") if _is_own(lock)]


def _is_own(path: Path) -> bool:
    try:
        return path.stat().st_uid == os.getuid()
    except OSError:
        return False


def _in_use(folder: Path) -> bool:
    try:
        with (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def prune_logs(folder: Path, budget: int = _LOG_BUDGET) -> None:
    """Deletes the stalest logs past `budget`. Ray rotates each, but keeps every dead replica's."""
    logs = []
    for path in folder.glob("session_latest/logs/**/*"):
        with suppress(FileNotFoundError):
            if path.is_file():
                logs.append((path.stat(), path))
    for stat, path in sorted(logs, key=lambda entry: -entry[0].st_mtime):
        budget -= max(stat.st_size, _LOG_FLOOR)
        if budget < 0:
            path.unlink(missing_ok=True)

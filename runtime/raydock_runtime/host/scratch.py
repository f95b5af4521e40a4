"""The folder that one runtime writes in: sockets, Ray's files, installed requirements."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from raydock_runtime.findings import RaydockError

HEALTH_URL_FILE = "health-url"
_PREFIX = "raydock-run-"
# Ray's sockets sit 70 bytes below the folder, and a socket's path is limited to 104. So /tmp comes
# before TMPDIR, and a folder whose path is too long is reached through a link.
_LONGEST_PATH = 34
_TMP, _LINKS = Path("/tmp"), Path("/dev/shm")
_LOG_BUDGET = 100 * 2**20
# Counting a small log as this much bounds the number of files too.
_LOG_FLOOR = 2**18


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder, removed afterwards, as are those that killed runtimes left behind."""
    for folder in _own_folders():
        if not _in_use(folder):
            _remove(folder)
    parent = next((path for path in _parents() if os.access(path, os.W_OK)), None)
    if parent is None:
        raise RaydockError(
            f"cannot write in {' or '.join(map(str, _parents()))}",
            "Make /tmp writable (`docker run --tmpfs /tmp`), or set TMPDIR to a folder that is.",
        )
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        with (folder / "claim").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Named only once held, or a runtime starting beside this one could take it for stale.
            (folder / "claim").rename(folder / "lock")
            yield folder if len(bytes(folder)) <= _LONGEST_PATH else _link_to(folder)
    finally:
        _remove(folder)


def _parents() -> list[Path]:
    return list(dict.fromkeys([_TMP, Path(os.environ.get("TMPDIR") or _TMP).absolute()]))


def _link_to(folder: Path) -> Path:
    try:
        (_LINKS / folder.name).symlink_to(folder)
    except OSError as error:
        raise RaydockError(
            f"TMPDIR ({folder.parent}) is too long a path for Ray's sockets",
            f"Choose one as short as /scratch, or make {_TMP} or {_LINKS} writable.",
        ) from error
    return _LINKS / folder.name


def _remove(folder: Path) -> None:
    with suppress(OSError):
        (_LINKS / folder.name).unlink()
    shutil.rmtree(folder, ignore_errors=True)


def live_folders() -> list[Path]:
    """The folders of this user's running runtimes."""
    return [folder for folder in _own_folders() if _in_use(folder)]


def _own_folders() -> list[Path]:
    locks = (lock for parent in _parents() for lock in parent.glob(f"{_PREFIX}*/lock"))
    return [lock.parent for lock in locks if _is_own(lock)]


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

"""Which of a package's files lists its libraries."""

from pathlib import Path

from raydock_runtime import contract


def requirements_file(root: Path) -> Path | None:
    """code/requirements.txt, or else a uv.lock that has its pyproject.toml."""
    listed, lock = root / contract.REQUIREMENTS_FILE, root / contract.LOCK_FILE
    if listed.is_file():
        return listed
    return lock if lock.is_file() and (root / contract.PROJECT_FILE).is_file() else None


def is_lock(file: Path) -> bool:
    return file.name == contract.LOCK_FILE


def shown_name(file: Path) -> str:
    return contract.LOCK_FILE if is_lock(file) else contract.REQUIREMENTS_FILE

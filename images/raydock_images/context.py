"""A build context: an image's definition, with the runtime beside it."""

import hashlib
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import raydock_runtime

# Editor and OS files, and bytecode.
_IGNORED = (".*", "*~", "*.pyc*")


@dataclass(frozen=True)
class ImageBuild:
    """What `docker build` needs to make one image."""

    context: Path
    dockerfile: str = "Dockerfile"
    target: str | None = None
    build_args: Mapping[str, str] = field(default_factory=dict)


def stage_context(
    definition: Path, cache: Path, extra: Mapping[str, Path] = {}, *, without: Collection[str] = ()
) -> Path:
    """A folder under `cache` that holds `definition`'s files, `raydock_runtime/` and `extra`.

    `extra` maps a name in the context to a file, and `without` lists paths in the runtime to
    leave out. The folder is named for its content, the same from a checkout and from the wheel.
    """
    runtime = {
        f"raydock_runtime/{name}": path
        for name, path in _files_in(Path(raydock_runtime.__file__).parent).items()
        if not any(map(Path(name).is_relative_to, without))
    }
    files = {**_files_in(definition), **runtime, **extra}
    context = cache / _digest(files)
    if not context.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch, "context")
            _copy(files, draft)
            try:
                draft.rename(context)
            except OSError:
                # Another process may have staged the same content meanwhile.
                if not context.exists():
                    raise
    return context


def _files_in(folder: Path) -> dict[str, Path]:
    return {
        path.relative_to(folder).as_posix(): path
        for path in folder.rglob("*")
        if path.is_file() and not any(map(path.match, _IGNORED))
    }


def _digest(files: Mapping[str, Path]) -> str:
    digest = hashlib.sha256()
    for name, path in sorted(files.items()):
        with path.open("rb") as content:
            digest.update(name.encode() + hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]


def _copy(files: Mapping[str, Path], destination: Path) -> None:
    for name, path in files.items():
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, destination / name)
    # COPY keeps modes, so a strict umask would make an image that only root can run.
    for path in destination.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)

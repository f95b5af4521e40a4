"""A package's uv.lock against what the image holds."""

from collections.abc import Iterator
from os.path import normpath
from pathlib import Path

from raydock.bundle.contents import IGNORE_FILE
from raydock.checks.package.installs.additions import Additions
from raydock.checks.package.installs.image import TORCH, ImageContents
from raydock_images.families import MARKERS
from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding, RaydockError
from raydock_runtime.requirements.lock.conflicts import lock_findings
from raydock_runtime.requirements.lock.file import read_lock


def locked_findings(root: Path, present: set[Path], image: ImageContents) -> Iterator[Finding]:
    try:
        lock = read_lock(root)
    except RaydockError as error:
        yield from error.findings
        return
    yield from lock_findings(lock, MARKERS, image.held, image.kept)
    for library in lock.libraries(MARKERS, image.held):
        name, line = library.name, library.line
        if "git" in library.source:
            yield from image.missing_program("git", lock.path, line)
        elif library.path and not _is_shipped(root, library.path, present):
            message = f"{name} comes from {library.path}, which is not in the package"
            remedy = f"Move it there, keep it out of {IGNORE_FILE}, and run `uv lock`."
            yield Finding(
                "error", message, remedy, lock.path, line, code=Code.MISSING_REQUIREMENT_FILE
            )
        # A lock differs from the image in many small libraries, and that is its purpose.
        elif name in TORCH and "vllm" not in image.kept and not library.is_held(image.held):
            yield image.replacement(f"{name}=={library.version}", name, lock.path, line)


def _is_shipped(root: Path, name: str, present: set[Path]) -> bool:
    path = Path(normpath(root / name))
    return path in present and path.is_relative_to(normpath(root)) and not name.startswith("/")


def locked_additions(root: Path, image: ImageContents) -> Additions:
    try:
        names = {library.name for library in read_lock(root).libraries(MARKERS, image.held)}
    except RaydockError:
        return Additions(open=True)
    return Additions(frozenset(names - image.held.keys()), file=contract.PROJECT_FILE)

"""From what `model` says to where its files are."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path, PurePosixPath

from raydock.bundle.contents import contents
from raydock.checks.llm.site import Site
from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.documents.spelling import nearest, suggestion
from raydock_runtime.llm.settings import WEIGHTS_FOLDER
from raydock_runtime.llm.sizing.checkpoint import CannotTellError, Checkpoint
from raydock_runtime.llm.sizing.reading import read_checkpoint
from raydock_runtime.llm.sizing.reading.folder import FolderFiles

# Takes a repository and a revision. Synthesis has none, and so stays offline.
HubReader = Callable[[str, str | None], Checkpoint]

_REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_SIZE_A_COPY = "To size it, check a package that names the same model on the Hub or as a folder."


def hub_reader(*, offline: bool = False) -> HubReader:
    """It asks once for each model, and imports the Hub's library only if there is one."""

    @cache
    def attempt(repository: str, revision: str | None) -> Checkpoint | CannotTellError:
        from raydock_runtime.llm.sizing.reading.hub import read_from_hub

        try:
            return read_from_hub(repository, revision, offline=offline)
        except CannotTellError as error:
            return error

    def read(repository: str, revision: str | None) -> Checkpoint:
        if isinstance(result := attempt(repository, revision), CannotTellError):
            raise result
        return result

    return read


def unlisted_weights(name: str, site: Site) -> tuple[str, str] | None:
    """The message and the remedy, if `name` is under $RAYDOCK_WEIGHTS and nothing will be there."""
    parts = _under_weights(name)
    if parts is None or (parts and parts[0] in site.weights):
        return None
    if not site.weights and contract.WEIGHTS in site.variables:
        return None
    remedy = "List it under a service's `weights`, or name the model itself."
    if site.weights:
        remedy = suggestion(parts[0] if parts else "", site.weights)
    return f"{name} is not an entry of the `weights` of {site.name}", remedy


def checkpoint_of(
    name: str, revision: str | None, root: Path, site: Site | None, hub: HubReader | None
) -> Checkpoint | None:
    """None for a model that is not in the package, where there is no `hub` to ask."""
    if (parts := _under_weights(name)) is not None:
        source = site.weights.get(parts[0]) if site and len(parts) == 1 else None
        if source and source.startswith("hf://"):
            repository, _, commit = source.removeprefix("hf://").partition("@")
            return hub(repository, commit) if hub else None
        if not site:
            unread = CannotTellError("only an environment says what it is", "Check one.")
        else:
            unread = CannotTellError(f"{source or 'that folder'} is not read", _SIZE_A_COPY)
    elif "://" in name:
        unread = CannotTellError("a bucket is not read", _SIZE_A_COPY)
    elif folder := _folder(name, root, deployed=site is not None):
        return read_checkpoint(FolderFiles(folder))
    elif _REPOSITORY.fullmatch(name):
        try:
            return hub(name, revision) if hub else None
        except CannotTellError as error:
            if error.code == Code.MODEL_NOT_FOUND and (meant := _meant_folder(name, root)):
                raise CannotTellError(error.reason, meant, code=error.code) from None
            raise
    elif name.startswith("/") and not name.startswith(f"{contract.MODEL_DIR}/"):
        unread = CannotTellError("it is a path outside the package", _SIZE_A_COPY)
    else:
        raise CannotTellError(
            "it is neither a folder of the package nor a name such as org/model",
            _meant_folder(name, root) or "A folder's path starts at the package.",
            code=Code.MODEL_NOT_FOUND,
        )
    if hub:
        raise unread
    return None


def unshipped_file(name: str, root: Path) -> str | None:
    """A file that the model in a folder of the package needs, and that the archive leaves out."""
    folder = _folder(name, root, deployed=True)
    if not folder:
        return None
    shipped = contents(root).files
    needed = [*folder.glob("config.json"), *sorted(folder.glob("model*.safetensors"))]
    names = (path.relative_to(root).as_posix() for path in needed)
    return next((each for each in names if each not in shipped), None)


def _meant_folder(name: str, root: Path) -> str | None:
    folders = (config.parent.name for config in root.glob("*/config.json"))
    meant = nearest(PurePosixPath(name).name, folders)
    return meant and f"Did you mean {meant}?"


def _under_weights(name: str) -> tuple[str, ...] | None:
    found = WEIGHTS_FOLDER.match(name)
    return PurePosixPath(name[found.end() :].lstrip("/")).parts if found else None


def _folder(name: str, root: Path, *, deployed: bool) -> Path | None:
    """A folder outside the package is there on this machine only."""
    path = PurePosixPath(name)
    if path.is_relative_to(contract.MODEL_DIR):
        path = path.relative_to(contract.MODEL_DIR)
    inside = not path.is_absolute() and ".." not in path.parts
    try:
        return root / path if (inside or not deployed) and (root / path).is_dir() else None
    except OSError:
        return None

"""Chooses what a package serves: an argument, then its config.yaml, a fallback, or llm.yaml."""

from pathlib import Path

from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.documents.spelling import nearest
from raydock_runtime.findings import Finding, RaydockError
from raydock_runtime.package.static.entry import in_package

_CONFIG_SUFFIXES = (".yaml", ".yml", ".json")
_OTHER_SPELLING = "config.yml"


def choose_target(
    root: Path, target: str | None, fallback_app: str | None
) -> tuple[Path | str, list[Finding]]:
    """A config file or an import path. Raises `RaydockError` where there is neither."""
    if not root.is_dir():
        remedy = f"Name a package's folder. A container has it mounted at {contract.MODEL_DIR}."
        raise RaydockError(
            f"there is no package folder at {root}", remedy, code=Code.MISSING_PACKAGE
        )
    if target:
        path = in_package(root, target)
        return (path if path.is_file() or path.suffix in _CONFIG_SUFFIXES else target), []

    # A listing, because a laptop's file system may ignore letter case where the container's won't.
    names = sorted(path.name for path in root.iterdir())
    if contract.CONFIG_FILE in names:
        return root / contract.CONFIG_FILE, []
    if fallback_app:
        return fallback_app, []
    rename = f"Rename it to {contract.CONFIG_FILE}."
    if _OTHER_SPELLING in names:
        message = f"{_OTHER_SPELLING} is read in place of {contract.CONFIG_FILE}"
        path = root / _OTHER_SPELLING
        return path, [Finding("warning", message, rename, path, code=Code.MISNAMED_CONFIG)]

    if contract.LLM_FILE in names:
        return root / contract.LLM_FILE, []

    message = f"the package has no {contract.CONFIG_FILE}"
    yaml_files = [name for name in names if ".yaml" in name.lower() or ".yml" in name.lower()]
    if near := next((name for name in yaml_files if name.lower().startswith("llm.y")), None):
        message, remedy = f"{message}, but has {near}", f"Rename it to {contract.LLM_FILE}."
    elif near := nearest(contract.CONFIG_FILE, yaml_files):
        message, remedy = f"{message}, but has {near}", rename
    elif inner := sorted([*root.glob("*/config.y*ml"), *root.glob(f"*/{contract.LLM_FILE}")]):
        folder = inner[0].parent.name
        message = f"{message} at its top, but has {folder}/{inner[0].name}"
        remedy = f"Use that folder as the package, or archive it with `raydock package {folder}`."
    else:
        remedy = (
            "Add one, or name the application as module:app: under `app:` in the environment "
            f"file, as the container's argument, or in {contract.APP}."
        )
    raise RaydockError.of([Finding("error", message, remedy, root, code=Code.MISSING_CONFIG)])

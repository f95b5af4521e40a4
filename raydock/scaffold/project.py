"""A new project, copied from the scaffold that ships in the wheel."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from raydock.environment.schema import json_schema
from raydock_runtime.findings import Finding, RaydockError

SCAFFOLD = Path(__file__).with_name("template")
# Under its real name it would govern the scaffold itself, in git and in the wheel.
RENAMED = {"gitignore": ".gitignore"}
# A repository made on GitHub starts with these, and they stay as they are.
KEPT = {".gitignore", "README.md"}
# Leaves room in a 63-character endpoint name for the environment and the service.
PROJECT_NAME_LENGTH = 24


def create_project(folder: Path) -> list[Finding]:
    """Writes the project, or nothing if it would overwrite a file. Returns what to know."""
    requirement, findings = source_requirement(distribution("raydock").read_text("direct_url.json"))
    files = _scaffold(project_name(folder)) | {
        "requirements.txt": f"{requirement}\n",
        "environments/schema.json": json_schema(),
    }
    present = {name for name in files if (folder / name).exists() or (folder / name).is_symlink()}
    if clashes := sorted(present - KEPT):
        raise RaydockError(
            f"{folder} already has {', '.join(clashes)}",
            "Name a new folder, and move your files into it afterwards. Nothing was written.",
        )
    try:
        for name in files.keys() - present:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(files[name], encoding="utf-8")
    except OSError as error:
        raise RaydockError(
            f"cannot write {error.filename}: {error.strerror}", "Name a folder that you can write."
        ) from error
    if ".gitignore" in present:
        remedy = f"Have it ignore {' '.join(files['.gitignore'].split())}"
        findings.append(Finding("note", "left as it was", remedy, folder / ".gitignore"))
    return findings


def project_name(folder: Path) -> str:
    """The folder's name, as far as AWS's names allow."""
    name = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower()).lstrip("0123456789-")
    return name[:PROJECT_NAME_LENGTH].rstrip("-") or "raydock"


def source_requirement(direct_url: str | None) -> tuple[str, list[Finding]]:
    """The line that installs this very Raydock, from the installer's record of it (PEP 610).

    Never the bare name: Raydock is not on PyPI, so that would install a stranger's package.
    """
    remedy = "Name a source that CI can reach: raydock @ git+https://HOST/PATH/raydock@COMMIT"
    if direct_url is None:
        message = "requirements.txt lacks Raydock, since its installer recorded no source"
        return "# raydock @ URL of its repository or wheel", [Finding("warning", message, remedy)]
    record: dict[str, Any] = json.loads(direct_url)
    url = record["url"]
    findings = []
    if url.startswith("file:"):
        message = f"requirements.txt installs Raydock from {url}, which only this machine has"
        findings.append(Finding("note", message, remedy))
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := record.get("subdirectory"):
        url = f"{url}#subdirectory={subdirectory}"
    editable = record.get("dir_info", {}).get("editable")
    return f"-e {url}" if editable else f"raydock @ {url}", findings


def _scaffold(project: str) -> dict[str, str]:
    texts = {
        path.relative_to(SCAFFOLD).as_posix(): path.read_text(encoding="utf-8")
        for path in SCAFFOLD.rglob("*")
        if path.is_file() and "__pycache__" not in path.relative_to(SCAFFOLD).parts
    }
    return {
        RENAMED.get(name, name): text.replace("$project", project) for name, text in texts.items()
    }

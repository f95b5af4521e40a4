"""Tells whether a word on the command line is an environment or a package, and checks it."""

import os
from pathlib import Path

from raydock.checks.environment import check_environment
from raydock.checks.llm.sources import HubReader
from raydock.checks.package import check_package
from raydock.environment.loader import SUFFIXES, find_environment, load_environment
from raydock_runtime.batch.spec import JOB_FILE
from raydock_runtime.contract import PACKAGE_FILE
from raydock_runtime.documents.document import read_document
from raydock_runtime.findings import Finding, RaydockError

_SERVE_KEYS = {"applications", "import_path"}


def check_subject(
    subject: str, app: str | None = None, *, hub: HubReader | None = None
) -> list[Finding]:
    path = Path(subject)
    if path.suffix.lower() in SUFFIXES and path.is_file():
        keys = read_document(path).data.keys()
        in_package = not keys & {"region", "extends"}
        if in_package and path.name in (JOB_FILE, PACKAGE_FILE):
            return check_package(path.parent, hub=hub)
        if in_package and (path.stem in ("config", "llm") or keys & _SERVE_KEYS):
            return check_package(path.parent, target=path.name, hub=hub)
    elif app or _is_package(subject):
        return check_package(path, app=app, hub=hub)
    return check_environment(load_environment(subject), hub=hub)


def _is_package(subject: str) -> bool:
    """A bare word is an environment's name first: `./dev` names a folder called dev."""
    if subject.lower().endswith(SUFFIXES):
        return False
    if os.sep in subject or subject.endswith((".gz", ".tgz")):
        return True
    try:
        find_environment(subject)
    except RaydockError:
        return Path(subject).exists()
    return False

"""A mistake in one entry of an environment, before it is given its line in the file."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from raydock.environment import Environment
from raydock_runtime.codes import Code
from raydock_runtime.documents.document import read_document
from raydock_runtime.findings import Finding, Severity


@dataclass(frozen=True)
class Problem:
    code: Code
    # The keys that lead to it from the entry.
    key: tuple[str, ...]
    message: str
    remedy: str
    severity: Severity = "error"

    @classmethod
    def of(cls, finding: Finding, code: Code, *key: str) -> "Problem":
        """A finding with no place, placed at `key`. `code` is for one that has none of its own."""
        return cls(finding.code or code, key, finding.message, finding.remedy, finding.severity)


def located(
    environment: Environment,
    section: Literal["services", "jobs"],
    name: str,
    found: Iterable[Problem | Finding],
) -> list[Finding]:
    """Each problem as a finding at its line. An environment that is made in Python has no lines."""
    path = environment.path
    document = read_document(path) if path else None
    findings = []
    for item in found:
        if isinstance(item, Problem):
            line = document.line((section, name, *item.key)) if document else None
            message = f"{name}: {item.message}"
            item = Finding(item.severity, message, item.remedy, path, line, code=item.code)
        findings.append(item)
    return findings

"""A mistake in one entry of an environment, before it is given its line in the file."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from raydock.environment import Environment
from raydock.environment.inheritance import read_environment_document
from raydock_runtime.codes import Code
from raydock_runtime.documents.document import Document
from raydock_runtime.findings import Finding, Severity

Key = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    code: Code
    # The keys that lead to it from the entry.
    key: Key
    message: str
    remedy: str
    severity: Severity = "error"

    @classmethod
    def of(cls, finding: Finding, code: Code, *key: str | int) -> "Problem":
        """A finding with no place, placed at `key`. `code` is for one that has none of its own."""
        return cls(finding.code or code, key, finding.message, finding.remedy, finding.severity)


def located(
    environment: Environment,
    section: Literal["services", "jobs"],
    name: str,
    found: Iterable[Problem | Finding],
) -> list[Finding]:
    """Each problem as a finding at its line."""
    document = _document(environment)
    return [
        _placed(document, item, (section, name), f"{name}: ") if isinstance(item, Problem) else item
        for item in found
    ]


def located_at_top(environment: Environment, problem: Problem) -> Finding:
    """For a problem with a key of the top level."""
    return _placed(_document(environment), problem, (), "")


def _document(environment: Environment) -> Document | None:
    """An environment that is made in Python has no lines."""
    return read_environment_document(environment.path) if environment.path else None


def _placed(
    document: Document | None, problem: Problem, entry: tuple[str, ...], prefix: str
) -> Finding:
    location, message = (*entry, *problem.key), prefix + problem.message
    path = document.source(location).path if document else None
    line = document.line(location) if document else None
    return Finding(problem.severity, message, problem.remedy, path, line, code=problem.code)

"""How Raydock says that something is wrong: where, what, and what to do."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from raydock_runtime.codes import Code

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    message: str
    remedy: str = ""
    path: Path | None = None
    line: int | None = None
    # It stops a deploy, but only warns in a container: Ray ignores it, or Ray has yet to judge it.
    tolerated: bool = False
    code: Code | None = None

    @property
    def is_fatal(self) -> bool:
        """Whether it stops a container too."""
        return self.severity == "error" and not self.tolerated

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.path, self.path and self.line) if part)
        code = f" [{self.code}]" if self.code else ""
        headline = f"{place} {self.severity}: {self.message}{code}".lstrip()
        return f"{headline}\n  {self.remedy}" if self.remedy else headline


class RaydockError(Exception):
    """A problem that the user can fix. It is shown without a traceback."""

    def __init__(self, message: str, remedy: str = "", *, code: Code | None = None) -> None:
        super().__init__(message, remedy)
        self.findings: tuple[Finding, ...] = (Finding("error", message, remedy, code=code),)

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> "RaydockError":
        error = cls("")
        error.findings = tuple(findings)
        return error

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))

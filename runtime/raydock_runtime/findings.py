"""How Raydock says that something is wrong: where, what, and what to do."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    message: str
    remedy: str = ""
    path: Path | None = None
    line: int | None = None
    # A mistake that Ray tolerates: it stops a deploy at the desk, but not a running container.
    tolerated: bool = False

    @property
    def is_fatal(self) -> bool:
        """Whether it stops a container too."""
        return self.severity == "error" and not self.tolerated

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.path, self.path and self.line) if part)
        headline = f"{place} {self.severity}: {self.message}".lstrip()
        return f"{headline}\n  {self.remedy}" if self.remedy else headline


class RaydockError(Exception):
    """A fault that the user can mend. It is shown without a traceback."""

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message, remedy)
        self.findings: tuple[Finding, ...] = (Finding("error", message, remedy),)

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> "RaydockError":
        error = cls("")
        error.findings = tuple(findings)
        return error

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))

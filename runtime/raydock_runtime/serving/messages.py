"""What the driver, which holds Ray, tells the supervisor, which holds HAProxy."""

from dataclasses import dataclass

from raydock_runtime.findings import Finding
from raydock_runtime.serving.health import Application
from raydock_runtime.serving.layout import Layout


@dataclass(frozen=True)
class Phase:
    """Start-up has moved on to this."""

    name: str


@dataclass(frozen=True)
class Vital:
    """A process of Ray's without which nothing serves."""

    name: str
    pid: int


@dataclass(frozen=True)
class Report:
    applications: tuple[Application, ...]


@dataclass(frozen=True)
class Unloaded:
    """Under `raydock serve --reload`: the applications are gone, and start-up begins again."""

    phase: str


@dataclass(frozen=True)
class Failure:
    findings: tuple[Finding, ...]


Message = Phase | Layout | Vital | Report | Unloaded | Failure

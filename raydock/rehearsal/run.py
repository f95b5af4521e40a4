"""Boots one synthesised service, sends its sample request, and stops it."""

import os
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import indent

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from raydock import catalog
from raydock.assembly import SynthesisedService
from raydock.bundle import unpack
from raydock.client.exchange import RequestError, ask
from raydock.client.request import find_sample, from_file
from raydock.client.sagemaker import REALTIME_SECONDS, require_realtime_size
from raydock.client.url import Url
from raydock.environment import Environment, SageMakerService
from raydock.launch import Runtime, running
from raydock.local import missing_library, prepare, request_path
from raydock.rehearsal.plan import plan
from raydock_runtime import contract
from raydock_runtime.findings import Finding, RaydockError
from raydock_runtime.machine import count_gpus

SHOWN_CHARACTERS = 600
SHOWN_LOG_LINES = 30


@dataclass(frozen=True)
class Rehearsal:
    environment: Environment
    console: Console
    docker: bool

    def say(self, text: object, style: str | None = None) -> None:
        self.console.print(indent(str(text), "  "), style=style)

    @contextmanager
    def step(self, doing: str) -> Iterator[None]:
        if not self.console.is_terminal:
            self.say(f"{doing}...")
            yield
            return
        columns = SpinnerColumn(), TextColumn(doing, markup=False), TimeElapsedColumn()
        with Progress(*columns, console=self.console, transient=True) as progress:
            progress.add_task(doing, total=None)
            yield

    def run(self, service: SynthesisedService) -> bool:
        """Returns whether the service could be rehearsed, and raises RaydockError if it failed."""
        for warning in service.warnings:
            self.say(warning, "yellow")
        if service.errors:
            raise RaydockError("\n".join(("its stack would not deploy:", *service.errors)))
        if not isinstance(service.package, Path):
            self._untried(f"the whole service, since its package is at {service.package}")
            return False
        if self.docker and contract.CODEARTIFACT_ARN in service.variables:
            self._untried("the whole service, since a container needs CodeArtifact; drop --docker")
            return False
        with tempfile.TemporaryDirectory(prefix="raydock-rehearsal-") as scratch:
            package = Path(scratch, "model")
            with self.step("Unpacking the archive"):
                unpack(service.package, package)
                _make_read_only(package)
            self._boot(service, package)
        return True

    def _boot(self, service: SynthesisedService, package: Path) -> None:
        instance = catalog.instance(service.instance_type)
        planned = plan(service.variables, instance, count_gpus(), os.environ)
        for what in planned.untried:
            self._untried(what)
        if isinstance(service.image, str) and not self.docker:
            self._untried(f"the image {service.image}: Raydock's runtime stands in for it")
        launch = prepare(
            package,
            service.arguments,
            planned.variables,
            docker=self.docker,
            image=service.image,
            warn=lambda finding: self._warn(service, package, finding),
        )
        log = self.environment.root / ".raydock/rehearsal" / f"{self._stack(service)}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        with running(launch, log) as runtime:
            try:
                with self.step(f"Starting, with {planned.variables[contract.NUM_CPUS]} CPUs"):
                    path = request_path(package, service.arguments, planned.variables)
                    seconds = runtime.wait_until_healthy(service.health_deadline)
                self.say(f"Healthy after {seconds:.1f} s, of {service.health_deadline:g} allowed")
                self._send_sample(service, package, runtime, path)
                self._stop(runtime)
            except RaydockError as error:
                hint = None if self.docker else missing_library(runtime.log_text())
                where = Finding("note", f"the whole log is {log}")
                raise RaydockError.of(filter(None, (*error.findings, hint, where))) from error

    def _send_sample(
        self, service: SynthesisedService, package: Path, runtime: Runtime, path: str
    ) -> None:
        if not (sample := find_sample(package)):
            self._untried("a request: put a sample_request.json (.jpg, .wav, ...) in the package")
            return
        request, timeout = from_file(sample), None
        entry = self.environment.services[service.name]
        if isinstance(entry, SageMakerService) and entry.mode == "realtime":
            require_realtime_size(request)
            timeout = REALTIME_SECONDS
        logged, answer, sent = len(runtime.log_text()), bytearray(), time.perf_counter()
        try:
            with self.step(f"Sending {sample.name}"):
                ask(Url(runtime.url + path, unreachable=""), request, answer.extend, timeout)
        except RequestError as error:
            runtime.stop()
            lines = runtime.log_text()[logged:].splitlines()[-SHOWN_LOG_LINES:]
            remedy = "\n  ".join((f"That was {sample.name}, sent to {path}. Logged since:", *lines))
            raise RaydockError(error.findings[0].message, remedy) from error
        self.say(f"Answered {sample.name} in {1000 * (time.perf_counter() - sent):.0f} ms:")
        self.say(indent(_preview(answer), "  "), "cyan")

    def _stop(self, runtime: Runtime) -> None:
        with self.step("Stopping"):
            status = runtime.stop()
        if status:
            raise RaydockError(f"the runtime exited with status {status} when asked to stop")

    def _untried(self, what: str) -> None:
        self.say(f"Not rehearsed: {what}", "yellow")

    def _warn(self, service: SynthesisedService, package: Path, finding: Finding) -> None:
        source = Path(self.environment.services[service.name].package)
        path = finding.path and source / finding.path.relative_to(package)
        self.say(replace(finding, path=path), "yellow")

    def _stack(self, service: SynthesisedService) -> str:
        return self.environment.stack_name(service.name)


def _make_read_only(folder: Path) -> None:
    for path in (folder, *folder.rglob("*")):
        path.chmod(path.stat().st_mode & ~(stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))


def _preview(answer: bytearray) -> str:
    text = answer[: 4 * SHOWN_CHARACTERS].decode(errors="replace")[:SHOWN_CHARACTERS]
    if not "".join(text.split()).isprintable():
        return f"({len(answer):,} bytes that are not text)"
    return text if len(text.encode()) >= len(answer) else f"{text}... ({len(answer):,} bytes)"

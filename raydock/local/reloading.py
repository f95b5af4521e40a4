"""`raydock serve --reload`: keeps a package served while it is edited."""

import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from raydock.build.container import Container
from raydock.local.edits import edits
from raydock.local.launch import Launch, Runtime, running
from raydock.local.package import launch_of
from raydock_runtime import contract
from raydock_runtime.findings import RaydockError
from raydock_runtime.healthcheck import answers
from raydock_runtime.package import read_package
from raydock_runtime.serving.layout import lay_out
from raydock_runtime.serving.settings import read_settings

# What is installed before Ray starts, and what decides its import path.
_READ_AT_BOOT = re.compile(
    r"code/.*\.(txt|in)|.*(requirements|constraints).*\.(txt|in)|.*\.(whl|tar\.gz|zip)"
    rf"|(.*/)?(pyproject\.toml|uv\.lock|setup\.py)|{re.escape(contract.PACKAGE_FILE)}"
)
# Serve's controller and proxy import these, and keep the old code for as long as they live.
_RUNS_IN_SERVE = re.compile(r"request_router_class|policy_function")


@dataclass(frozen=True)
class ReloadingServer:
    container: Container
    docker: bool
    port: int
    say: Callable[[object], object]
    on_ready: Callable[[Launch], object]

    def run(self) -> None:
        """Returns only by an exception, such as Ctrl-C's."""
        changes = edits(Path(self.container.package))
        while True:
            try:
                self._run_once(changes)
            except RaydockError as error:
                self.say(f"{error}\nNot serving. Fix that, and save the file.")
                self.say(f"\n{_names(next(filter(None, changes)))} changed: starting")

    def _run_once(self, changes: Iterator[set[str]]) -> None:
        """Returns after an edit that needs a new runtime."""
        with tempfile.NamedTemporaryFile(prefix="raydock-reload-", buffering=0) as trigger:
            basis = None if self.docker else ray_basis(self.container)
            variables = {contract.RELOAD_FILE: trigger.name} if basis else {}
            container = replace(self.container, variables={**self.container.variables, **variables})
            launch = launch_of(container, docker=self.docker, port=self.port, warn=self.say)
            with running(launch) as runtime:
                for changed in self._while_alive(runtime, changes):
                    if not (basis and keeps_ray(self.container, basis, changed)):
                        self.say(f"\n{_names(changed)} changed: restarting")
                        return
                    self.say(f"\n{_names(changed)} changed: reloading")
                    trigger.write(b"\n")

    def _while_alive(self, runtime: Runtime, changes: Iterator[set[str]]) -> Iterator[set[str]]:
        ready = False
        while (status := runtime.process.poll()) is None:
            if changed := next(changes):
                yield changed
            elif not ready and (ready := answers(runtime.launch.health_url, 2)):
                self.on_ready(runtime.launch)
        raise RaydockError(f"the runtime exited with status {status}")


def ray_basis(container: Container) -> object | None:
    """What of a package Ray and HAProxy are started with. None where Ray cannot be kept."""
    settings = read_settings(container.arguments, container.variables)
    root = Path(container.package)
    package = read_package(root, target=settings.target, fallback_app=settings.fallback_app)
    if errors := [finding for finding in package.findings if finding.is_fatal]:
        raise RaydockError.of(errors)
    texts = [str(package.config)]
    for path in package.sources:
        with suppress(OSError):
            texts.append(path.read_text(errors="replace"))
    if package.needs_vllm or any(map(_RUNS_IN_SERVE.search, texts)):
        return None
    layout, _ = lay_out(settings, package.config, proxy_port=0, ray_metrics_port=0)
    return layout, {**package.config, "applications": None}


def keeps_ray(container: Container, basis: object, changed: Collection[str]) -> bool:
    if any(map(_READ_AT_BOOT.fullmatch, changed)):
        return False
    try:
        return ray_basis(container) == basis
    except RaydockError:
        # The runtime shows the error, and has Ray ready for the edit that fixes it.
        return True


def _names(changed: Collection[str]) -> str:
    first, *more = sorted(changed)
    return f"{first} and {len(more)} more" if more else first

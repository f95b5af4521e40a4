"""How a rehearsal starts a service that has `network_isolation`."""

import io
import os
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from raydock.build.container import Container
from raydock.local import isolation
from raydock.local.docker import docker_launch
from raydock.local.launch import Launch
from raydock.local.package import launch_of
from raydock.local.rehearsal.screen import Screen
from raydock_runtime.findings import Finding
from raydock_runtime.requirements.install import install_at_boot
from raydock_runtime.requirements.source import requirements_file

_ISOLATED = "Running with no network and empty caches"


def offline_launch(
    container: Container,
    scratch: Path,
    screen: Screen,
    *,
    docker: bool,
    warn: Callable[[Finding], object],
) -> Launch:
    """The container's package is a read-only copy, under `scratch`."""
    if docker:
        launch = docker_launch(container, isolated=True)
        screen.say(_ISOLATED)
        return launch
    with screen.step("Installing the requirements, as the image's build would"):
        container = _with_requirements(container, scratch)
    launch = launch_of(container, docker=False, warn=warn)
    launch = isolation.without_caches(launch, scratch / "home", container.variables)
    if reason := isolation.why_not_isolated():
        screen.untried(f"network isolation, so a download may pass here ({reason}); use --docker")
        return launch
    screen.say(_ISOLATED)
    return isolation.in_namespace(launch)


def _with_requirements(container: Container, scratch: Path) -> Container:
    package = Path(container.package)
    if requirements_file(package) is None:
        return container
    with redirect_stdout(io.StringIO()):
        installed = install_at_boot(package, scratch, {**os.environ, **container.variables})
    # Outside its image, the runtime would install them again.
    while listed := requirements_file(package):
        mode = listed.parent.stat().st_mode
        listed.parent.chmod(0o700)
        listed.unlink()
        listed.parent.chmod(mode)
    return replace(container, variables={**container.variables, **installed})

"""What serving and rehearsing share: a package on this machine, in this Python or in its image."""

from collections.abc import Callable
from pathlib import Path

from raydock.build.container import Container
from raydock.local.docker import docker_launch, needs_docker
from raydock.local.launch import Launch, local_launch
from raydock_runtime import contract
from raydock_runtime.findings import Finding, RaydockError
from raydock_runtime.package import read_package
from raydock_runtime.serving.layout import lay_out
from raydock_runtime.serving.settings import read_settings


def launch_of(
    container: Container,
    *,
    docker: bool,
    warn: Callable[[Finding], object],
    port: int | None = None,
) -> Launch:
    """How to start a container whose package is a folder."""
    if docker:
        return docker_launch(container, port)
    package = Path(container.package)
    for finding in needs_docker(package):
        warn(finding)
    return local_launch(package, container.arguments, container.variables, port)


def request_path(container: Container) -> str:
    """Where a request goes. On a host, that is the route that /invocations would have led to."""
    package = Path(container.package)
    settings = read_settings(container.arguments, container.variables)
    if settings.sagemaker:
        return contract.SAGEMAKER_INVOKE_PATH
    read = read_package(package, target=settings.target, fallback_app=settings.fallback_app)
    if errors := [finding for finding in read.findings if finding.is_fatal]:
        raise RaydockError.of(errors)
    layout, _ = lay_out(settings, read.config, proxy_port=0, ray_metrics_port=0)
    return layout.invocation_route

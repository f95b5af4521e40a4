"""How long a load balancer in front of a service should let a connection be silent."""

import math
from collections.abc import Mapping
from typing import Any

from raydock.build.container import Container
from raydock.bundle import package_folder
from raydock.environment import Environment
from raydock_runtime.package import read_package
from raydock_runtime.serving.layout import SERVES_KEEP_ALIVE_S, lay_out
from raydock_runtime.serving.settings import read_settings

# The load balancer's default, and its limit.
SHORTEST, LONGEST = 60, 4000
MARGIN = 10


def idle_timeout(environment: Environment, name: str) -> int:
    """Past the request timeout, so that a caller gets the runtime's own 504.

    But under the keep-alive: a host that closed an idle connection first would cause 502s.
    """
    service, container = environment.services[name], Container.of_service(environment, name)
    settings = read_settings(container.arguments, container.variables)
    config: Mapping[str, Any] = {"applications": []}
    if not service.package_is_remote:
        with package_folder(environment.package_path(service), skim=True) as folder:
            config = read_package(folder, target=settings.target).config
    if service.image:
        options = {
            "keep_alive_timeout_s": SERVES_KEEP_ALIVE_S,
            **(config.get("http_options") or {}),
        }
        config = {**config, "http_options": options}
    layout, _ = lay_out(settings, config, proxy_port=0, ray_metrics_port=0)
    wanted = min(layout.request_timeout + MARGIN, layout.keep_alive - MARGIN, LONGEST)
    return max(SHORTEST, math.ceil(wanted))

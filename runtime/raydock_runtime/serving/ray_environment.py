"""The variables that Ray starts with. Ray reads most of them on import, so they come first."""

import random
from collections.abc import Mapping
from pathlib import Path

from raydock_runtime.host.cuda_compat import compat_environment
from raydock_runtime.ray_internals.isolation import RAY_DEFAULTS, isolated_environment
from raydock_runtime.requirements.install import baked_environment
from raydock_runtime.serving.settings import Settings

_DEFAULTS = {
    **RAY_DEFAULTS,
    # Each ingress replica takes HTTP itself, so requests bypass Serve's Python proxy.
    "RAY_SERVE_ENABLE_DIRECT_INGRESS": "1",
    # How long a replica that is scaled away stays open. The front drops it within a second.
    "RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S": "5",
    # Ray would start an idle worker for each CPU, however few the replicas.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_preload_python_modules": "raydock_runtime.ray_internals.worker_setup",
    # Serve's own deadline fails on a starved CPU. The start-up deadline covers it.
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "300",
    # Every process writes straight to the container's output, so a crash loses no last words.
    "RAY_LOG_TO_STDERR": "1",
    "RAY_SERVE_LOG_TO_STDERR": "1",
    "RAY_BACKEND_LOG_LEVEL": "error",
    "RAY_LOGGER_LEVEL": "warning",
    "RAY_ROTATION_MAX_BYTES": str(5 * 2**20),
    "RAY_ROTATION_BACKUP_COUNT": "1",
    "PYTHONUNBUFFERED": "1",
}
_REPLICA_PORTS = 1000


def ray_environment(
    settings: Settings, scratch: Path, environ: Mapping[str, str]
) -> dict[str, str]:
    """`environ` over our defaults: a variable that the user sets wins."""
    # Serve skips a port that is taken, but runtimes side by side need not meet at all.
    first_port = random.randrange(12_000, 30_000, _REPLICA_PORTS)
    defaults = {
        **_DEFAULTS,
        "RAY_SERVE_DIRECT_INGRESS_MIN_HTTP_PORT": str(first_port),
        "RAY_SERVE_DIRECT_INGRESS_MAX_HTTP_PORT": str(first_port + _REPLICA_PORTS),
        "RAY_enable_metrics_collection": "1" if settings.metrics_port else "0",
    }
    return {
        **defaults,
        **isolated_environment(scratch, environ),
        **baked_environment(settings.package, environ),
        **({"CUDA_VISIBLE_DEVICES": ""} if settings.cpu_only else compat_environment(environ)),
    }

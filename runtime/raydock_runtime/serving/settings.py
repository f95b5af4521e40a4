"""The container's argument and variables, read once."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from raydock_runtime import contract
from raydock_runtime.findings import RaydockError
from raydock_runtime.host.variables import read_number, read_switch

_Number = TypeVar("_Number", int, float)

_LAST_PORT = 65535
# HAProxy holds a timeout as a 32-bit count of milliseconds.
LONGEST_TIMEOUT_S = 24 * 86400
RAYS_OWN_HAPROXY = "RAY_SERVE_ENABLE_HA_PROXY"


@dataclass(frozen=True)
class Settings:
    """`None` means not set, where the config or the machine then decides."""

    sagemaker: bool
    package: Path
    target: str | None
    fallback_app: str | None
    host: str | None
    port: int | None
    route: str | None
    cpu_only: bool
    cpus: int | None
    request_timeout: float | None
    startup_timeout: float
    drain_timeout: float
    max_body_bytes: int
    max_queue: int
    max_queue_bytes: int
    stream_uploads: bool
    replay: bool
    stock_ray: bool
    fork: bool
    access_log: bool
    log_load: bool
    metrics_port: int | None
    # Whether callers need a key. The keys themselves stay in the supervisor.
    api_keys: bool
    api_keys_refresh: float
    rays_own_haproxy: bool
    reload_file: Path | None

    @property
    def health_path(self) -> str:
        return contract.SAGEMAKER_HEALTH_PATH if self.sagemaker else contract.EC2_HEALTH_PATH


def read_settings(arguments: Sequence[str], environ: Mapping[str, str]) -> Settings:
    if len(arguments) > 1:
        raise RaydockError(
            f"expected one argument at most, but got: {' '.join(arguments)}",
            "Pass serve (SageMaker), module:app, the path of a config file, or nothing.",
        )
    argument = next(iter(arguments), None)
    sagemaker = argument == contract.SAGEMAKER_ARGUMENT

    def number(name: str, kind: type[_Number], most: float = math.inf) -> _Number | None:
        return read_number(environ, name, kind, most)

    def switch(name: str, default: bool = False) -> bool:
        return read_switch(environ, name, default)

    max_body_bytes = number(contract.MAX_BODY_BYTES, int, 2**62) or 100 * 2**20
    max_queue_bytes = number(contract.MAX_QUEUE_BYTES, int) or max(2**30, max_body_bytes)
    if max_queue_bytes < max_body_bytes:
        raise RaydockError(
            f"{contract.MAX_QUEUE_BYTES} ({max_queue_bytes}) has no room for the largest body",
            f"Raise it to {max_body_bytes} or more, or lower {contract.MAX_BODY_BYTES}.",
        )
    return Settings(
        sagemaker=sagemaker,
        package=Path(environ.get(contract.PACKAGE_DIR) or contract.MODEL_DIR).resolve(),
        target=None if sagemaker else argument,
        fallback_app=environ.get(contract.APP) or None,
        host=environ.get(contract.HTTP_HOST) or None,
        port=number(contract.BIND_TO_PORT if sagemaker else contract.HTTP_PORT, int, _LAST_PORT),
        route=environ.get(contract.ROUTE) or None,
        cpu_only=switch(contract.CPU_ONLY),
        cpus=number(contract.NUM_CPUS, int),
        request_timeout=number(contract.REQUEST_TIMEOUT, float, LONGEST_TIMEOUT_S),
        startup_timeout=number(contract.STARTUP_TIMEOUT, float, LONGEST_TIMEOUT_S) or 1800,
        drain_timeout=number(contract.DRAIN_TIMEOUT, float, LONGEST_TIMEOUT_S) or 25,
        max_body_bytes=max_body_bytes,
        max_queue=number(contract.MAX_QUEUE, int, 20_000) or 1024,
        max_queue_bytes=max_queue_bytes,
        stream_uploads=switch(contract.STREAM_UPLOADS),
        replay=switch(contract.REPLAY),
        stock_ray=switch(contract.STOCK_RAY),
        fork=switch(contract.FORK_WORKERS, default=sys.platform == "linux"),
        access_log=switch(contract.ACCESS_LOG),
        log_load=switch(contract.LOG_LOAD),
        metrics_port=number(contract.METRICS_PORT, int, _LAST_PORT),
        # An empty value counts, or a shell variable that was never set would let everyone in.
        api_keys=contract.API_KEYS in environ or contract.API_KEYS_SECRET in environ,
        api_keys_refresh=number(contract.API_KEYS_REFRESH, float, LONGEST_TIMEOUT_S) or 60,
        rays_own_haproxy=environ.get(RAYS_OWN_HAPROXY) == "1",
        reload_file=Path(file) if (file := environ.get(contract.RELOAD_FILE)) else None,
    )

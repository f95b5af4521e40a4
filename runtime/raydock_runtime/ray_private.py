"""Every use of Ray's private API. tests/runtime/test_ray_private.py fails when Ray moves one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ray._private.node import Node
from ray.job_config import JobConfig
from ray.serve.context import _get_global_client

# One container has no cluster to scale, no dashboard, and no log files to forward. `ray.init`
# has no argument for leaving these out, and each is a Python process that imports Ray.
UNNEEDED_PROCESSES = ("start_monitor", "start_api_server", "start_log_monitor")


def accelerator_type() -> str | None:
    """Ray's name for this machine's GPU, before Ray has started."""
    name: str | None = NvidiaGPUAcceleratorManager.get_current_node_accelerator_type()
    return name


def start_ray(
    *, cpus: int, gpus: int, scratch: Path, import_path: Sequence[Path], metrics_port: int
) -> None:
    with _lean_node():
        ray.init(
            address="local",
            num_cpus=cpus,
            num_gpus=gpus,
            include_dashboard=False,
            namespace="serve",
            # Unlike PYTHONPATH, this reaches a worker after it has imported Ray, and reaches no
            # other process, so a user's file cannot stand in for a module that Ray needs.
            job_config=JobConfig(_py_driver_sys_path=[str(path) for path in import_path]),
            _temp_dir=str(scratch),
            _metrics_export_port=metrics_port,
        )


def serve_details() -> dict[str, Any]:
    """What the dashboard's /api/serve/applications/ gives; `serve.status()` has no ports or pids."""
    details: dict[str, Any] = _get_global_client().get_serve_details()
    return details


@contextmanager
def _lean_node() -> Iterator[None]:
    originals = {name: getattr(Node, name) for name in UNNEEDED_PROCESSES}
    for name in originals:
        setattr(Node, name, lambda *_, **__: None)
    try:
        yield
    finally:
        for name, method in originals.items():
            setattr(Node, name, method)

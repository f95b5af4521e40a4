"""Every use of Ray's private API. tests/runtime/test_ray_private.py fails when Ray moves one."""

import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import services
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ray._private.node import Node
from ray.job_config import JobConfig
from ray.serve.context import _get_global_client
from ray.serve.schema import ServeDeploySchema

WORKER_MODULES = (
    "ray._private.workers.default_worker",
    "ray.serve._private.controller",
    "ray.serve._private.proxy",
    "ray.serve._private.replica",
)
_AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port")

# Without a dashboard, one of the agent's parts complains each second. The others' errors matter.
_QUIET_AGENT = (
    "import logging, runpy, sys; del sys.argv[0]; logging.disable(logging.WARNING); "
    "logging.getLogger('ray.dashboard.modules.event.event_agent').disabled = True; "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)


def accelerator_type() -> str | None:
    """Ray's name for this machine's GPU, before Ray has started."""
    name: str | None = NvidiaGPUAcceleratorManager.get_current_node_accelerator_type()
    return name


def import_what_workers_need() -> None:
    for name in WORKER_MODULES:
        importlib.import_module(name)


def skip_unread_records() -> None:
    """Serve makes metrics and an access log line of each request, even with both switched off."""
    from ray.serve._private import logging_utils, replica, tracing_utils

    if os.environ.get("RAY_enable_metrics_collection") != "0":  # noqa: SIM112
        return
    record = replica.Replica._record_errors_and_metrics

    def record_if_read(*args: Any, **kwargs: Any) -> None:
        drops = logging_utils.log_access_log_filter
        logged = any(drops not in handler.filters for handler in replica.logger.handlers)
        if logged or tracing_utils.is_span_recording():
            record(*args, **kwargs)

    replica.Replica._record_errors_and_metrics = record_if_read


def start_ray(
    *,
    cpus: int,
    gpus: int,
    scratch: Path,
    import_path: Sequence[str],
    worker_command: Sequence[str],
    metrics_port: int | None,
    on_process: Callable[[str, int], None],
) -> None:
    """`ray.init`, less the processes that one container does not need.

    It has no cluster to scale, no dashboard, and no log files to forward. Each of those is a
    Python process that imports Ray, and `ray.init` has no argument that leaves it out.

    `on_process` hears of each one at once, since `ray.init` would wait minutes for a dead one.
    """
    unneeded = ["start_monitor", "start_api_server"]
    if os.environ.get("RAY_LOG_TO_STDERR") == "1":
        unneeded.append("start_log_monitor")
    os.environ["RAY_enable_pipe_based_agent_to_parent_health_check"] = "1"  # noqa: SIM112
    start_process = services.start_ray_process

    def start_lean_process(command: list[str], *args: Any, **kwargs: Any) -> Any:
        if command[0] == services.RAYLET_EXECUTABLE:
            command = _lean_raylet(command, worker_command, bool(metrics_port))
        started = start_process(command, *args, **kwargs)
        on_process(Path(command[0]).name, started.process.pid)
        return started

    with ExitStack() as stack:
        for method in unneeded:
            stack.enter_context(_replaced(Node, method, lambda *_, **__: None))
        stack.enter_context(_replaced(services, "start_ray_process", start_lean_process))
        ray.init(
            address="local",
            num_cpus=cpus,
            num_gpus=gpus,
            include_dashboard=False,
            namespace="serve",
            # Unlike PYTHONPATH, this reaches a worker after it has imported Ray, and reaches no
            # other process, so a user's file cannot stand in for a module that Ray needs.
            job_config=JobConfig(_py_driver_sys_path=list(import_path)),
            _temp_dir=str(scratch),
            _metrics_export_port=metrics_port,
        )


def apply_config(config: ServeDeploySchema) -> None:
    """What `serve run CONFIG` calls. That command's own imports would add half a second."""
    _get_global_client().deploy_apps(config)


def serve_details() -> dict[str, Any]:
    """What the dashboard serves at /api/serve/applications/. `serve.status()` has no ports."""
    details: dict[str, Any] = _get_global_client().get_serve_details()
    return details


def built_options(details: Mapping[str, Any]) -> dict[str, dict[str, dict[str, Any]]]:
    """Each deployment's options, with decorator and config merged, by application."""
    return {
        application: {
            name: deployment["deployment_config"] | _placement_group(application, name)
            for name, deployment in described["deployments"].items()
        }
        for application, described in details["applications"].items()
    }


def _placement_group(application: str, name: str) -> dict[str, Any]:
    """The details leave these options out."""
    info, _ = _get_global_client().get_deployment_info(name, application)
    return {
        "placement_group_bundles": info.replica_config.placement_group_bundles,
        "placement_group_strategy": info.replica_config.placement_group_strategy,
    }


def _lean_raylet(command: list[str], worker_command: Sequence[str], metrics: bool) -> list[str]:
    quote = subprocess.list2cmdline
    options = {name: value for name, _, value in (word.partition("=") for word in command)}
    workers = options["--python_worker_command"].removeprefix(quote([sys.executable]))
    changes = {"python_worker_command": quote(worker_command) + workers}
    if metrics:
        # Ray's agent is what exports its metrics.
        script = options["--dashboard_agent_command"].removeprefix(quote([sys.executable, "-u"]))
        agent = quote([sys.executable, "-P", "-c", _QUIET_AGENT]) + script
    else:
        # The raylet insists on an agent, so it gets one that only waits for the raylet's end.
        agent = quote(["sh", "-c", "read -r _", "idle-agent"])
        changes |= dict.fromkeys(_AGENT_PORTS, "-1")
    changes["dashboard_agent_command"] = agent
    # Of two values for one option, the raylet takes the last.
    return [*command, *(f"--{name}={value}" for name, value in changes.items())]


@contextmanager
def _replaced(owner: object, name: str, replacement: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)

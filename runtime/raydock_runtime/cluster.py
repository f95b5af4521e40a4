"""Starts Ray, deploys the plan, and reports on its applications for the container's life."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

import ray
from ray import serve
from ray.serve.schema import ServeDeploySchema

from raydock_runtime import contract, ray_private, serve_details
from raydock_runtime.findings import RaydockError
from raydock_runtime.fit import Demand, check_fit
from raydock_runtime.fork_server import start_fork_server
from raydock_runtime.health import failure
from raydock_runtime.log import log
from raydock_runtime.messages import Message, Phase, Report, Vital
from raydock_runtime.plan import Plan, report
from raydock_runtime.serve_config import without_gpus

_THREADS = "OMP_NUM_THREADS"
_STARTING_POLL_S = 0.05
_SERVING_POLL_S = 0.5


def run_cluster(plan: Plan, send: Callable[[Message], None]) -> NoReturn:
    def on_process(name: str, pid: int) -> None:
        send(Vital(f"Ray's {name}", pid))

    send(Phase("starting Ray"))
    package = plan.settings.package
    # Replicas inherit the working folder.
    os.chdir(package)
    import_path = [str(package), str(package / contract.CODE_DIR)]
    if plan.threads:
        threads = os.environ.setdefault(_THREADS, str(plan.threads))
        log(f"each replica computes with {_THREADS}={threads}")
    worker_command = [sys.executable]
    # NumPy fixes its threads on import, so workers can share one import only if they share those.
    if plan.settings.fork and _THREADS in os.environ:
        worker_command = start_fork_server(plan.scratch, on_process)
    ray_private.start_ray(
        cpus=int(plan.resources.cpus),
        gpus=plan.resources.gpus,
        scratch=plan.scratch,
        import_path=import_path,
        worker_command=worker_command,
        metrics_port=plan.settings.metrics_port and plan.layout.ray_metrics_port,
        on_process=on_process,
    )

    send(Phase("starting Serve"))
    # Validation imports any request router or autoscaling policy that the config names.
    sys.path[:0] = import_path
    config = ServeDeploySchema.model_validate(plan.config)
    serve.start(
        http_options=config.http_options.model_dump(),
        grpc_options=config.grpc_options.model_dump(),
        logging_config=config.logging_config,
        tracing_config=config.tracing_config,
        controller_options=config.controller_options,
    )

    send(Phase("importing the applications"))
    ray_private.apply_config(config)
    names = [application.get("name", "default") for application in plan.config["applications"]]
    _check_what_was_built(plan, _wait_for_import(names))

    send(Phase("loading the applications"))
    _watch(names, send)


def _wait_for_import(names: list[str]) -> serve_details.Details:
    while True:
        details = ray_private.serve_details()
        applications = [serve_details.read_application(details, name) for name in names]
        if cause := failure(applications):
            raise RaydockError(cause)
        if all(application.deployments for application in applications):
            return details
        time.sleep(_STARTING_POLL_S)


def _check_what_was_built(plan: Plan, details: serve_details.Details) -> None:
    """Decorators may compute their options, so only now is every demand known."""
    built = serve_details.built_options(details)
    demands = [
        Demand.from_options(f"{application}/{name}" if len(built) > 1 else name, options)
        for application, deployments in built.items()
        for name, options in deployments.items()
    ]
    supply = ray.cluster_resources()
    resources = replace(plan.resources, memory_bytes=int(supply["memory"]))
    said = {finding.message for finding in plan.findings}
    findings = check_fit(demands, resources, cpu_only=plan.settings.cpu_only)
    report(finding for finding in findings if finding.message not in said)
    for demand in demands:
        if missing := [name for name in demand.custom_resources if name not in supply]:
            raise RaydockError(
                f"{demand.name} needs the resource {missing[0]}; this machine has none",
                "Remove it, or declare it in the variable RAY_OVERRIDE_RESOURCES.",
            )
    if plan.settings.cpu_only and any(d.gpus or d.accelerator_type for d in demands):
        ray_private.apply_config(ServeDeploySchema.model_validate(without_gpus(plan.config, built)))


def _watch(names: list[str], send: Callable[[Message], None]) -> NoReturn:
    last = None
    loaded = False
    while True:
        details = ray_private.serve_details()
        current = Report(tuple(serve_details.read_application(details, name) for name in names))
        if not loaded and all(application.loaded for application in current.applications):
            loaded = True
            for name in names:
                if router := serve_details.custom_router(details, name):
                    log(f"application {name} goes through Serve's own proxy, which runs {router}")
        if current != last:
            send(current)
            last = current
        time.sleep(_SERVING_POLL_S if loaded else _STARTING_POLL_S)

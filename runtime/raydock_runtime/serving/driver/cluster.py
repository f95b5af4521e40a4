"""Starts Ray and Serve, and deploys the plan."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

import ray
from ray import serve
from ray.serve.schema import ServeDeploySchema

from raydock_runtime import contract
from raydock_runtime.findings import RaydockError
from raydock_runtime.host.log import log
from raydock_runtime.host.machine import reserve_port
from raydock_runtime.package.fit import Demand, check_fit
from raydock_runtime.ray_internals import ray_private
from raydock_runtime.ray_internals.fork_server import start_fork_server
from raydock_runtime.serving.driver import serve_details
from raydock_runtime.serving.driver.plan import ServingPlan, report
from raydock_runtime.serving.driver.serve_config import without_gpus
from raydock_runtime.serving.driver.watching import wait_for_import, watch
from raydock_runtime.serving.messages import Message, Phase, Vital

_THREADS = "OMP_NUM_THREADS"


def run_cluster(plan: ServingPlan, send: Callable[[Message], None]) -> NoReturn:
    def on_process(name: str, pid: int) -> None:
        send(Vital(f"Ray's {name}", pid))

    send(Phase("starting Ray"))
    # Installing requirements may have outlasted the first reservation.
    for port in (plan.layout.proxy_port, plan.layout.ray_metrics_port):
        reserve_port(port)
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
    _check_what_was_built(plan, wait_for_import(names))

    send(Phase("loading the applications"))
    watch(plan.layout, names, send)


def _check_what_was_built(plan: ServingPlan, details: serve_details.Details) -> None:
    """Decorators may compute their options, so only now is every demand known."""
    built = ray_private.built_options(details)
    demands = [
        Demand.from_options(
            f"{application}/{name}" if len(built) > 1 else name, options
        ).at_capacity(plan.config)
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

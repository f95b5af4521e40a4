"""The supervisor's child: checks the package, installs, starts Ray, deploys, and reports."""

import os
import pickle
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from raydock_runtime import contract
from raydock_runtime.findings import Finding, RaydockError
from raydock_runtime.host.log import log
from raydock_runtime.host.secrets import fetch_secrets
from raydock_runtime.host.variables import read_switch
from raydock_runtime.requirements.install import install_at_boot
from raydock_runtime.requirements.system import not_installed
from raydock_runtime.serving.messages import Failure, Phase

# Serve imports pandas if it can, to encode responses. This process sends none, and that import
# is a third of Serve's time and memory.
if not read_switch(os.environ, contract.STOCK_RAY):
    sys.modules["pandas"] = None  # type: ignore[assignment]
from raydock_runtime.serving.driver.cluster import serve_applications, start_cluster
from raydock_runtime.serving.driver.plan import ServingPlan, make_plan
from raydock_runtime.serving.driver.reloading import Reloader

if sys.modules.get("pandas", ...) is None:
    del sys.modules["pandas"]


def _prepare(supervisor: Connection) -> ServingPlan:
    settings, scratch = supervisor.recv()
    plan = make_plan(settings, scratch)
    supervisor.send(plan.layout)

    if secrets := fetch_secrets(os.environ):
        log(f"read {', '.join(secrets)} from Secrets Manager")
        os.environ.update(secrets)

    for finding in not_installed(settings.package):
        log(finding)
    if plan.requirements:
        supervisor.send(Phase("installing requirements"))
        kept = ["vllm"] if plan.needs_vllm else []
        variables = install_at_boot(settings.package, scratch, os.environ, secrets.values(), kept)
        if variables:
            # Start afresh: this process has imported libraries that may have been replaced.
            plan_file = scratch / "plan.pickle"
            plan_file.write_bytes(pickle.dumps(plan))
            os.execve(sys.executable, [*sys.orig_argv, plan_file], {**os.environ, **variables})
    return plan


def main(descriptor: str, plan_file: str | None = None) -> None:
    supervisor = Connection(int(descriptor))
    try:
        plan = pickle.loads(Path(plan_file).read_bytes()) if plan_file else _prepare(supervisor)
        if plan.settings.reload_file:
            Reloader(plan.settings.reload_file, supervisor.send).run(plan)
        serve_applications(start_cluster(plan, supervisor.send), supervisor.send)
    except RaydockError as error:
        supervisor.send(Failure(error.findings))
    except BaseException:
        supervisor.send(Failure((Finding("error", traceback.format_exc().strip()),)))
    # The supervisor ends every process. If this one went first, Ray's would follow it noisily.
    signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])

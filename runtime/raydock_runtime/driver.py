"""The supervisor's child: checks the package, installs, starts Ray, deploys, and reports."""

import os
import pickle
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from raydock_runtime.findings import RaydockError
from raydock_runtime.log import log
from raydock_runtime.messages import Phase
from raydock_runtime.plan import Plan, make_plan
from raydock_runtime.requirements import install_at_boot
from raydock_runtime.secrets import fetch_secrets


def _prepare(supervisor: Connection) -> Plan:
    settings, scratch = supervisor.recv()
    plan = make_plan(settings, scratch)
    supervisor.send(plan.layout)

    if secrets := fetch_secrets(os.environ):
        log(f"read {', '.join(secrets)} from Secrets Manager")
        os.environ.update(secrets)

    if plan.requirements:
        supervisor.send(Phase("installing requirements"))
        if variables := install_at_boot(settings.package, scratch, os.environ, secrets.values()):
            # Start afresh: this process has imported libraries that may have been replaced.
            plan_file = scratch / "plan.pickle"
            plan_file.write_bytes(pickle.dumps(plan))
            os.execve(sys.executable, [*sys.orig_argv, plan_file], {**os.environ, **variables})
    return plan


def main(descriptor: str, plan_file: str | None = None) -> NoReturn:
    supervisor = Connection(int(descriptor))
    try:
        plan = pickle.loads(Path(plan_file).read_bytes()) if plan_file else _prepare(supervisor)
        from raydock_runtime.cluster import run_cluster

        run_cluster(plan, supervisor.send)
    except RaydockError as error:
        log(error)
    except BaseException:
        traceback.print_exc()
    # Ray's exit handlers can hang, and the supervisor ends every process anyway.
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Whether this machine can build the images."""

import shutil
import subprocess

from raydock.build.container_engine import ContainerEngine
from raydock.preflight.inquiry import Inquiry
from raydock_runtime.codes import Code
from raydock_runtime.findings import RaydockError

_SECONDS = 20


def check_engine(inquiry: Inquiry) -> None:
    if not inquiry.environment.images and all(entry.image for _, entry in inquiry.entries()):
        return
    engine = ContainerEngine.from_environment()
    program = engine.program
    try:
        engine.check()
    except RaydockError as error:
        inquiry.findings += error.findings
    if not shutil.which(program):
        message = f"{program} is not installed, and the deploy builds an image"
        remedy = "Install Docker, or name another engine with CDK_DOCKER=podman."
        inquiry.report(Code.NO_CONTAINER_ENGINE, (), message, remedy)
        return
    try:
        done = subprocess.run(
            [program, "info"], capture_output=True, errors="replace", timeout=_SECONDS
        )
        said = done.stderr.strip().partition("\n")[0] or f"exit status {done.returncode}"
        fault = said if done.returncode else None
    except (OSError, subprocess.TimeoutExpired) as error:
        fault = str(error)
    if fault:
        remedy = f"Start it, and make sure that this user can run `{program} info`."
        inquiry.report(Code.NO_CONTAINER_ENGINE, (), f"{program} does not answer: {fault}", remedy)
    else:
        inquiry.passes(f"{program} is running")

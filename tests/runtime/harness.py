"""Packages written on the spot, and ways to watch a real runtime."""

import shutil
import subprocess
import textwrap
import time
from contextlib import contextmanager
from dataclasses import replace

import httpx
import psutil
import pytest

from raydock.local.launch import local_launch, running
from raydock_runtime.host.processes import is_alive

PATIENCE_S = 120
CONFIG = "applications:\n  - import_path: deployment:app\n"

# Loads once the file `go` exists, and not at all while `broken` does. ?wait=FILE holds a request.
GATED = """
    import asyncio, os, time
    from pathlib import Path
    from ray import serve

    @serve.deployment(health_check_period_s=0.5, num_replicas=int(os.environ.get("REPLICAS", 1)))
    class Gated:
        def __init__(self):
            Path("loading").touch()
            if Path("broken").exists():
                raise ValueError("the weights are gone")
            while not Path("go").exists():
                time.sleep(0.02)

        async def __call__(self, request):
            if wait := request.query_params.get("wait"):
                Path("running").touch()
                while not Path(wait).exists():
                    await asyncio.sleep(0.02)
            return os.getpid()

    app = Gated.bind()
"""


def write_package(folder, code=None, config=CONFIG, **files):
    """Keys of `files` are paths. `None` leaves a file out."""
    for name, text in {"deployment.py": code, "config.yaml": config, **files}.items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text))
    return folder


@contextmanager
def started(package, *arguments, through=(), **variables):
    """A runtime that may not be healthy yet. `through` is a command to start it with."""
    launch = local_launch(package, arguments, variables)
    launch = replace(launch, command=[*through, *launch.command])
    with running(launch, package.with_suffix(".log")) as runtime:
        yield runtime


@contextmanager
def serving(package, *arguments, **options):
    with started(package, *arguments, **options) as runtime:
        runtime.wait_until_healthy(PATIENCE_S)
        yield runtime


def failed_start(package, *arguments, **variables):
    """The log of a runtime that exits non-zero, never having been healthy."""
    with started(package, *arguments, **variables) as runtime:
        assert runtime.process.wait(PATIENCE_S) == 1, runtime.log_text()
    assert "ready on" not in runtime.log_text()
    return runtime.log_text()


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return result


def health(runtime):
    return httpx.get(runtime.launch.health_url).status_code


def family(runtime):
    return psutil.Process(runtime.process.pid).children(recursive=True)


def survivors(processes):
    return [process for process in processes if is_alive(process.pid)]


def needs_namespaces():
    command = ["unshare", "--mount", "--pid", "--fork", "true"]
    allowed = (
        shutil.which("unshare") and not subprocess.run(command, capture_output=True).returncode
    )
    return pytest.mark.skipif(not allowed, reason="needs unshare, as root")

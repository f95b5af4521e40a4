"""Runs the production runtime on this machine's loopback."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from raydock_runtime import contract
from raydock_runtime.findings import RaydockError
from raydock_runtime.healthcheck import answers
from raydock_runtime.host.machine import LOOPBACK, free_port

_TAIL_LINES = 40
# SageMaker kills a container this long after SIGTERM too.
_STOP_TIMEOUT_S = 30


@dataclass(frozen=True)
class Launch:
    """A command that starts a runtime, and where that then answers."""

    command: Sequence[str]
    environment: Mapping[str, str]
    port: int
    sagemaker: bool
    # Seconds for one check of its health, as on SageMaker, and between two checks.
    ping_timeout: float = 2
    ping_pause: float = 0.05

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def health_url(self) -> str:
        path = contract.SAGEMAKER_HEALTH_PATH if self.sagemaker else contract.EC2_HEALTH_PATH
        return self.url + path


def local_launch(
    package: Path,
    arguments: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    port: int | None = None,
) -> Launch:
    """`variables` go over this process's own, but cannot move the runtime off loopback."""
    port = port or free_port()
    sagemaker = list(arguments) == [contract.SAGEMAKER_ARGUMENT]
    environment = {
        **os.environ,
        **(variables or {}),
        contract.PACKAGE_DIR: str(package.resolve()),
        contract.HTTP_HOST: LOOPBACK,
        contract.BIND_TO_PORT if sagemaker else contract.HTTP_PORT: str(port),
    }
    command = [sys.executable, "-P", "-m", "raydock_runtime", *arguments]
    return Launch(command, environment, port, sagemaker)


class Runtime:
    def __init__(
        self, launch: Launch, process: "subprocess.Popen[bytes]", log: Path | None
    ) -> None:
        self.launch = launch
        self.url = launch.url
        self.process = process
        self._log = log
        self._began = time.monotonic()

    def wait_until_healthy(self, timeout: float) -> float:
        """Returns the seconds from the start to the first healthy answer."""
        deadline = time.monotonic() + timeout
        while not answers(self.launch.health_url, self.launch.ping_timeout):
            if (status := self.process.poll()) is not None:
                raise self._failure(f"the runtime exited with status {status}")
            if time.monotonic() > deadline:
                raise self._failure(f"the runtime was not healthy after {timeout:g} s")
            time.sleep(self.launch.ping_pause)
        return time.monotonic() - self._began

    def log_text(self) -> str:
        return self._log.read_text(errors="replace") if self._log else ""

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()

    def _failure(self, what: str) -> RaydockError:
        tail = self.log_text().splitlines()[-_TAIL_LINES:]
        return RaydockError("\n".join([f"{what}. Its log ends:", *tail]) if tail else what)


@contextmanager
def running(launch: Launch, log: Path | None = None) -> Iterator[Runtime]:
    """Starts a runtime, and stops it afterwards. Without `log`, it writes to our own output."""
    with ExitStack() as stack:
        output = stack.enter_context(log.open("wb")) if log else None
        process = subprocess.Popen(
            launch.command,
            env=launch.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        runtime = Runtime(launch, process, log)
        stack.callback(runtime.stop)
        yield runtime

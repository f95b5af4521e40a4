"""From a saved edit to a healthy service under `raydock serve --reload`, beside a plain start.

python -m benchmarks.reloading [PACKAGE ...]
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from raydock.scaffold.project import SCAFFOLD
from raydock_runtime.healthcheck import answers
from raydock_runtime.host.machine import LOOPBACK, free_port

RUNS = 3
PACKAGES = (SCAFFOLD / "model_packages/hello", Path(__file__).parents[1] / "model_packages/tabular")
IMPORT = """
import time, ray.serve
began = time.monotonic()
import deployment
print(time.monotonic() - began)
"""


def wait_for(healthy: bool, url: str) -> None:
    deadline = time.monotonic() + 300
    while answers(url, 2) != healthy:
        if time.monotonic() > deadline:
            sys.exit(f"{url} did not change")
        time.sleep(0.02)


@contextmanager
def serving(package: Path, *flags: str) -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "raydock", "serve", package, "--port", str(port), *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(True, url := f"http://{LOOPBACK}:{port}/-/healthz")
            yield url
        finally:
            process.terminate()


def start(package: Path) -> float:
    began = time.monotonic()
    with serving(package):
        return time.monotonic() - began


def own_import(package: Path) -> float:
    return float(subprocess.check_output([sys.executable, "-c", IMPORT], cwd=package))


def reload(package: Path, url: str) -> float:
    began = time.monotonic()
    with (package / "deployment.py").open("a") as source:
        source.write("# edited\n")
    wait_for(False, url)
    wait_for(True, url)
    return time.monotonic() - began


def main() -> None:
    print(f"{'median of ' + str(RUNS):<14}{'import':>9}{'start':>9}{'reload':>9}{'ratio':>7}")
    for source in map(Path, sys.argv[1:] or PACKAGES):
        with tempfile.TemporaryDirectory() as scratch:
            package = Path(shutil.copytree(source, Path(scratch, source.name)))
            own = statistics.median(own_import(package) for _ in range(RUNS))
            plain = statistics.median(start(package) for _ in range(RUNS))
            with serving(package, "--reload") as url:
                again = statistics.median(reload(package, url) for _ in range(RUNS))
        seconds = "".join(f"{each:7.1f} s" for each in (own, plain, again))
        print(f"{source.name:<14}{seconds}{again / plain:7.2f}", flush=True)


if __name__ == "__main__":
    main()

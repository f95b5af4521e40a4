"""What `raydock check` and the bundler cost, each beside its plainest alternative.

    python benchmarks/checks.py [--megabytes 256]

Each contender is a process of its own. Times are CPU seconds, which other work disturbs least.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

CHECKOUT = Path(__file__).parents[1]
MIB = 2**20
BUNDLE = "import sys, pathlib, raydock.bundle as b; b.bundle(*map(pathlib.Path, sys.argv[1:]))"
# A child's peak starts from its parent's, so a small parent stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def measure(label: str, *command: str | Path, runs: int = 1) -> float:
    wrapped = [sys.executable, "-c", MEASURE, *command]
    seconds, peak = min(
        tuple(map(float, subprocess.check_output(wrapped, cwd=CHECKOUT).split()))
        for _ in range(runs)
    )
    print(f"{label:<44}{seconds:7.2f} s{peak:7.0f} MiB", flush=True)
    return seconds


def write_weights(path: Path, megabytes: int) -> None:
    generator = np.random.default_rng(0)
    with path.open("wb") as file:
        for _ in range(megabytes):
            file.write(generator.standard_normal(MIB // 4, dtype=np.float32).tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=256)
    size = parser.parse_args().megabytes
    python = sys.executable

    check = measure("raydock check dev", python, "-m", "raydock", "check", "dev", runs=3)
    ray = measure("import ray.serve", python, "-c", "import ray.serve", runs=3)
    with tempfile.TemporaryDirectory() as scratch:
        package, cache = Path(scratch, "package"), Path(scratch, "cache")
        package.mkdir()
        write_weights(package / "weights.bin", size)
        tar = measure(f"tar czf, {size} MiB", "tar", "czf", f"{scratch}/a.tgz", "-C", package, ".")
        first = measure(f"bundle, {size} MiB", python, "-c", BUNDLE, package, cache)
        again = measure("bundle again, unchanged", python, "-c", BUNDLE, package, cache)
        growth = next(cache.rglob("*.gz")).stat().st_size / Path(scratch, "a.tgz").stat().st_size
        os.truncate(package / "weights.bin", 4096 * MIB)
        measure("bundle, padded with zeros to 4 GiB", python, "-c", BUNDLE, package, cache)
    print(f"check / import ray.serve: {check / ray:.2f}")
    print(f"bundle / tar czf: {first / tar:.2f} in time, {growth:.3f} in size")
    print(f"again / first: {again / first:.3f}")


if __name__ == "__main__":
    main()

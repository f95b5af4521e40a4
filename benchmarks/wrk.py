"""Load from wrk, which leaves the cores to the server as no Python client does."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Load(NamedTuple):
    rate: float
    p99_ms: float


def load(
    url: str,
    bodies: Sequence[Any],
    connections: int,
    seconds: int,
    headers: Mapping[str, str] | None = None,
) -> Load:
    if not shutil.which("wrk"):
        sys.exit("The benchmarks need wrk: apt-get install wrk, or brew install wrk.")
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("".join(f"{json.dumps(body)}\n" for body in bodies))
        file.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s"]
        options += [f"--header={name}: {value}" for name, value in (headers or {}).items()]
        script = Path(__file__).with_name("wrk.lua")
        output = subprocess.check_output(["wrk", *options, "-s", script, url, file.name], text=True)
    result = json.loads(output.splitlines()[-1])
    if result.pop("errors"):
        sys.exit(f"{url} gave errors under load, so its rate means nothing:\n{output}")
    return Load(**result)

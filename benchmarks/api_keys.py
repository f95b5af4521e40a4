"""What checking API keys costs an echo. `make bench-keys`.

A machine's speed drifts by more than the cost, so two runtimes stay up and take short turns.
"""

import secrets
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil

from benchmarks.report import markdown
from benchmarks.servers import APPS
from benchmarks.wrk import load
from raydock.local.launch import Runtime, local_launch, running
from raydock_runtime import contract

BODY = {"text": "Hello"}
KEYS = [secrets.token_hex(32) for _ in range(100)]
HEADERS = {"Authorization": f"Bearer {KEYS[-1]}"}
CONNECTIONS = 32
TURNS = 64
MOST_COST = 0.05


def turn(runtime: Runtime, headers: dict[str, str]) -> tuple[float, float]:
    """Requests a second, and HAProxy's microseconds of CPU for each."""
    [haproxy] = [p for p in psutil.Process(runtime.process.pid).children() if "haproxy" in p.name()]
    before = sum(haproxy.cpu_times()[:2])
    rate = load(runtime.url, [BODY], CONNECTIONS, 1, headers).rate
    return rate, 1e6 * (sum(haproxy.cpu_times()[:2]) - before) / rate


def spread(values: list[float], digits: int) -> str:
    low, middle, high = (f"{value:,.{digits}f}" for value in statistics.quantiles(values))
    return f"{middle} ({low} to {high})"


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        plain, keyed = (
            stack.enter_context(running(local_launch(APPS / "echo", [], variables), folder / name))
            for name, variables in {"a": {}, "b": {contract.API_KEYS: ",".join(KEYS)}}.items()
        )
        for runtime in (plain, keyed):
            runtime.wait_until_healthy(120)
        if httpx.post(keyed.url, json=BODY).status_code != 401:
            sys.exit("The runtime with keys answered without one.")
        sides = [(plain, {}), (keyed, HEADERS)]
        turns: dict[Runtime, list[tuple[float, float]]] = {plain: [], keyed: []}
        for number in range(TURNS + 1):
            for runtime, headers in sides if number % 2 else reversed(sides):
                turns[runtime].append(turn(runtime, headers))

    # The first turn warms each up.
    without, with_keys = turns[plain][1:], turns[keyed][1:]
    rows = [
        [name, spread([rate for rate, _ in side], 0), f"{statistics.mean(c for _, c in side):.0f}"]
        for name, side in (("No keys", without), (f"{len(KEYS)} keys", with_keys))
    ]
    ratios = [ours[0] / theirs[0] for ours, theirs in zip(with_keys, without, strict=True)]
    rows.append(["Ratio in each pair of turns", spread(ratios, 3), ""])
    print(markdown(["", "Echo (req/s)", "HAProxy's CPU for a request (µs)"], rows))
    if statistics.median(ratios) < 1 - MOST_COST:
        sys.exit(f"Keys cost more than {MOST_COST:.0%}.")


if __name__ == "__main__":
    main()

"""Raydock beside its peers, in turn and in one run: `make bench`."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import yaml

from benchmarks import report, work
from benchmarks.servers import (
    APPS,
    LITSERVE,
    RAYDOCK,
    RAYDOCK_UNSAFE,
    STOCK,
    TUNED,
    UVICORN,
    memory_mb,
    server,
)
from benchmarks.work import CONNECTIONS, PACKAGES
from benchmarks.wrk import load

# A measure, who was measured, and the value.
Sample = tuple[str, str, float]

ECHO_S = 4
# Long, since the batch that is running when a load ends is not counted.
MODEL_S = 15


def echo() -> Iterator[Sample]:
    small, large = [{"text": "hello"}], [{"text": "x" * 5_000_000}]
    for peer in (RAYDOCK, STOCK, TUNED, RAYDOCK_UNSAFE, LITSERVE, UVICORN):
        with server(peer, APPS / "echo", small[0]) as running:
            yield report.START, peer, running.first_answer_s
            load(running.url, small, CONNECTIONS, 1)
            yield report.ECHO_1, peer, load(running.url, small, 1, ECHO_S).rate
            result = load(running.url, small, CONNECTIONS, ECHO_S)
            yield report.ECHO_32, peer, result.rate
            yield report.P99, peer, result.p99_ms
            yield report.MEMORY, peer, memory_mb(running.pid)
            yield report.LARGE, peer, load(running.url, large, 4, ECHO_S).rate
            # Last, since a slow peer is still working through these when the load ends.
            yield report.ECHO_256, peer, load(running.url, small, 256, ECHO_S).rate


def sentiment() -> Iterator[Sample]:
    bodies = [{"text": text} for text in work.sentences()]
    plain, batched = APPS / "pipeline", PACKAGES / "sentiment_packed"
    reference = None
    for measure, peer, package in [
        (report.PLAIN, STOCK, plain),
        (report.PLAIN, RAYDOCK, plain),
        (report.PLAIN, TUNED, plain),
        (report.BATCHED, STOCK, batched),
        (report.BATCHED, LITSERVE, batched),
        (report.BATCHED, RAYDOCK, batched),
    ]:
        with server(peer, package, bodies[0]) as running:
            # This warms the server up too.
            labels = _labels(running.url, bodies[:64])
            if labels != (reference := reference or labels):
                sys.exit(f"{measure}: {peer} gave other labels than the plain handler on stock")
            yield measure, peer, load(running.url, bodies, CONNECTIONS, MODEL_S).rate
    code = f"from benchmarks.work import in_process_rate; print(in_process_rate({MODEL_S}))"
    rate = subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.DEVNULL)
    yield report.BATCHED, report.IN_PROCESS, float(rate)


def entities() -> Iterator[Sample]:
    bodies = [{"text": text} for text in work.articles()]
    for measure, taggers in ((report.ONE_TAGGER, 1), (report.TWO_TAGGERS, 2)):
        with tempfile.TemporaryDirectory() as folder:
            package = shutil.copytree(PACKAGES / "entities", Path(folder) / "entities")
            config = yaml.safe_load((package / "config.yaml").read_text())
            for deployment in config["applications"][0]["deployments"]:
                if deployment["name"] == "Tagger":
                    deployment["num_replicas"] = taggers
            (package / "config.yaml").write_text(yaml.safe_dump(config))
            for peer in (RAYDOCK, STOCK):
                with server(peer, package, bodies[0]) as running:
                    yield measure, peer, load(running.url, bodies, 8, MODEL_S).rate


def commands() -> Iterator[Sample]:
    raydock = Path(sys.executable).with_name("raydock")
    for measure, arguments in ((report.HELP, ["--help"]), (report.CHECK, ["check", "dev"])):
        began = time.monotonic()
        subprocess.run([raydock, *arguments], check=True, capture_output=True)
        yield measure, RAYDOCK, time.monotonic() - began


def _labels(url: str, bodies: list[dict[str, str]]) -> list[str]:
    with httpx.Client(timeout=120) as client, ThreadPoolExecutor(CONNECTIONS) as pool:
        replies = pool.map(lambda body: client.post(url, json=body).json(), bodies)
        return [reply["predictions"][0]["label"] for reply in replies]


def main() -> None:
    suites = {suite.__name__: suite for suite in (echo, sentiment, entities, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=suites, help="run this part alone")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--output", type=Path, default=Path(".raydock/bench"))
    options = parser.parse_args()

    samples: report.Samples = defaultdict(lambda: defaultdict(list))
    for repeat in range(1, options.repeats + 1):
        for name in options.only or suites:
            for measure, peer, value in suites[name]():
                print(f"{repeat}/{options.repeats} {measure}: {peer}: {value:.4g}", file=sys.stderr)
                samples[measure][peer].append(value)

    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "samples.json").write_text(json.dumps(samples, indent=1))
    report.draw(samples, options.output / "performance.png")
    print(report.tables(samples))
    print(f"\nThe chart and the samples are in {options.output}.")


if __name__ == "__main__":
    main()

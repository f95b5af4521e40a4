"""An llm.yaml package beside `vllm serve`: `make bench-llm`."""

import asyncio
import json
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp
import psutil

from benchmarks.report import markdown
from benchmarks.servers import APPS, RAYDOCK
from benchmarks.vllm_serve import vllm_serve
from raydock.local.launch import Runtime, local_launch, running
from raydock_runtime.host.machine import count_gpus
from raydock_runtime.llm.machine import SMALL_MODEL

VLLM = "vllm serve"
TURNS = 5
IDLE_ENGINE = {"worker_cls": "idle_worker.IdleWorker", "async_scheduling": False}


@dataclass(frozen=True)
class Turn:
    tokens_a_second: float
    # Of every process but the engine's own.
    cpu_us_a_token: float
    events_a_token: float


async def stream(session: aiohttp.ClientSession, url: str, number: int, tokens: int) -> int:
    messages = [{"role": "user", "content": f"Tell story number {number}."}]
    body = {"messages": messages, "max_tokens": tokens, "ignore_eos": True, "stream": True}
    async with session.post(f"{url}/v1/chat/completions", json=body) as response:
        text = await response.read()
    assert text.endswith(b"data: [DONE]\n\n"), text[-300:]
    assert b'"finish_reason":"length"' in text
    # Less the event that gives the role, and the last.
    return text.count(b"data: ") - 2


async def streams(url: str, count: int, tokens: int) -> int:
    async with aiohttp.ClientSession() as session:
        return sum(await asyncio.gather(*(stream(session, url, n, tokens) for n in range(count))))


def family(server: Runtime) -> list[psutil.Process]:
    first = psutil.Process(server.process.pid)
    return [first, *first.children(recursive=True)]


@contextmanager
def paused(server: Runtime) -> Iterator[None]:
    """So that one server's idle work does not slow the other's turn."""
    processes = family(server)
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in reversed(processes):
            process.send_signal(signal.SIGCONT)


def turn(server: Runtime, count: int, tokens: int) -> Turn:
    serving = [process for process in family(server) if not process.name().startswith("VLLM::")]

    def cpu_seconds() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in serving)

    asyncio.run(streams(server.url, count, 4))
    began, cpu = time.perf_counter(), cpu_seconds()
    events = asyncio.run(streams(server.url, count, tokens))
    seconds, made = time.perf_counter() - began, count * tokens
    return Turn(made / seconds, 1e6 * (cpu_seconds() - cpu) / made, events / made)


def compare(kwargs: dict[str, Any], count: int, tokens: int) -> dict[str, list[Turn]]:
    kwargs = {"max_model_len": 1024, **kwargs}
    variables = {"PYTHONPATH": os.pathsep.join([str(APPS), *sys.path])}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        package = Path(scratch)
        (package / "llm.yaml").write_text(
            json.dumps({"model": SMALL_MODEL, "engine_kwargs": kwargs})
        )
        (package / "vllm.yaml").write_text(json.dumps(kwargs))
        cpu_only = {"RAYDOCK_CPU_ONLY": str(int(not count_gpus()))}
        launches = {
            RAYDOCK: local_launch(package, variables=variables | cpu_only),
            VLLM: vllm_serve(SMALL_MODEL, "--config", str(package / "vllm.yaml"), **variables),
        }
        servers = {
            name: stack.enter_context(running(launch, package / f"{name}.log"))
            for name, launch in launches.items()
        }
        for server in servers.values():
            server.wait_until_healthy(900)
        turns: dict[str, list[Turn]] = {name: [] for name in servers}
        for _ in range(TURNS):
            for name, other in ((RAYDOCK, VLLM), (VLLM, RAYDOCK)):
                with paused(servers[other]):
                    turns[name].append(turn(servers[name], count, tokens))
        return turns


def row(title: str, turns: dict[str, list[Turn]], measure: str) -> list[str]:
    ours, theirs = ([getattr(each, measure) for each in turns[name]] for name in (RAYDOCK, VLLM))
    cells = (f"{median(v):.4g} ({min(v):.4g} to {max(v):.4g})" for v in (ours, theirs))
    return [title, *cells, f"{median(ours) / median(theirs):.2f}"]


def main() -> None:
    real = compare({}, count=16, tokens=48)
    rows = [row("SmolLM2-135M, 16 streams (tokens/s)", real, "tokens_a_second")]
    # That worker extends the CPU's.
    if not count_gpus():
        idle = compare(IDLE_ENGINE, count=64, tokens=250)
        rows += [
            row("No model, 64 streams (CPU µs a token)", idle, "cpu_us_a_token"),
            row("No model, events a token", idle, "events_a_token"),
        ]
    print(markdown(["Measure", RAYDOCK, VLLM, "Ratio"], rows))


if __name__ == "__main__":
    main()

"""Memory with a full queue of the largest bodies. Part of `make bench-faults`.

Arguments are a command that the runtime starts through, to put it under a cap:

    python -m benchmarks.largest_bodies systemd-run --scope -p MemoryMax=2G
"""

import asyncio
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from pathlib import Path

import aiohttp

from benchmarks.report import markdown
from benchmarks.servers import APPS, memory_mb
from raydock.local.launch import local_launch, running

BODY_MIB = 100
CALLERS = 1000


async def body() -> AsyncIterator[bytes]:
    for _ in range(BODY_MIB):
        yield b"x" * 2**20


async def send(session: aiohttp.ClientSession, url: str, after: float) -> str:
    await asyncio.sleep(after)
    headers = {"content-length": str(BODY_MIB * 2**20)}
    try:
        async with session.post(url, data=body(), headers=headers) as response:
            return str(response.status)
    except aiohttp.ClientError:
        return "broken"


async def flood(url: str, pid: int) -> tuple[Counter[str], float]:
    """All the callers within 20 seconds, to five slots that take 5 seconds each."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        calls = asyncio.gather(*(send(session, url, 20 * n / CALLERS) for n in range(CALLERS)))
        peak = 0.0
        while not (await asyncio.wait([calls], timeout=0.3))[0]:
            peak = max(peak, await asyncio.to_thread(memory_mb, pid))
        return Counter(calls.result()), peak


def table(through: Sequence[str] = ()) -> str:
    launch = local_launch(APPS / "contention", ["deployment:app"])
    launch = replace(launch, command=[*through, *launch.command])
    with tempfile.TemporaryDirectory() as folder, running(launch, Path(folder) / "log") as runtime:
        runtime.wait_until_healthy(300)
        idle = memory_mb(runtime.process.pid)
        outcomes, peak = asyncio.run(flood(f"{launch.url}/?seconds=5", runtime.process.pid))
        runtime.wait_until_healthy(1)
    served, refused = outcomes.pop("200", 0), outcomes.pop("503", 0)
    return markdown(
        [f"Bodies of {BODY_MIB} MiB", "200", "503", "Other", "Idle (MB)", "Peak (MB)"],
        [[CALLERS, served, refused, outcomes.total(), f"{idle:,.0f}", f"{peak:,.0f}"]],
    )


if __name__ == "__main__":
    print(table(sys.argv[1:]))

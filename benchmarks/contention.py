"""Callers who compete for few slots, on Raydock and on `serve run`. Part of `make bench-faults`."""

import asyncio
import math
import os
import random
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

import aiohttp
from yarl import URL

from benchmarks.report import markdown
from benchmarks.servers import APPS, RAYDOCK, STOCK, memory_mb, server

# A caller who has waited this long gives up, and its request is lost.
PATIENCE_S = 40


class Answer(NamedTuple):
    # The replica's, or None if the request was lost.
    pid: int | None
    latency: float


class Site(NamedTuple):
    session: aiohttp.ClientSession
    url: URL
    shrink: Path

    async def ask(self, application: str, seconds: float, after: float = 0) -> Answer:
        await asyncio.sleep(after)
        began, pid = time.monotonic(), None
        try:
            async with self.session.post(self.url / application % {"seconds": seconds}) as response:
                pid = await response.json() if response.ok else None
        except (aiohttp.ClientError, TimeoutError):
            pass
        return Answer(pid, time.monotonic() - began)

    async def offer(self, application: str, lengths: Iterable[float], rate: float) -> list[Answer]:
        """Sends at a steady rate, however slowly the answers come."""
        requests = (self.ask(application, length, n / rate) for n, length in enumerate(lengths))
        return await asyncio.gather(*requests)

    async def beside(self, count: int, request: str) -> list[Answer]:
        """Ordinary requests, beside callers who send this and then do nothing."""
        async with AsyncExitStack() as stack:
            for _ in range(count):
                _, writer = await asyncio.open_connection(self.url.host, self.url.port)
                stack.callback(writer.close)
                writer.transport.pause_reading()
                writer.write(request.encode())
            return await self.offer("shared", [0.02] * 300, 20)


async def mixed_lengths(site: Site) -> list[Answer]:
    """Two replicas of one slot; 6 requests a second of 0.1 s, and every 30th of 3 s"""
    lengths = [3 if number % 30 == 0 else 0.1 for number in range(180)]
    answers = await site.offer("pair", lengths, 6)
    # Only the short ones tell whether they waited behind a long one.
    return [a for a, length in zip(answers, lengths, strict=True) if length < 1 or not a.pid]


async def killed_replica(site: Site) -> list[Answer]:
    """The same; 60 requests of 0.2 s at once, and SIGKILL to one replica"""
    # From inside a handler, so that on both servers the replica has a request when it dies.
    requests = (site.ask("pair/die" if number == 6 else "pair", 0.2) for number in range(60))
    return await asyncio.gather(*requests)


async def backlog(site: Site) -> list[Answer]:
    """One replica that may become three; 60 requests of 0.5 s at once"""
    return await site.offer("growing", [0.5] * 60, math.inf)


async def scale_down(site: Site) -> list[Answer]:
    """Two replicas become one, under 8 requests a second of up to 0.2 s"""
    asyncio.get_running_loop().call_later(5, site.shrink.touch)
    draw = random.Random(0)
    return await site.offer("shrinking", [draw.uniform(0, 0.2) for _ in range(160)], 8)


async def stalled_uploads(site: Site) -> list[Answer]:
    """Five slots and 8 stalled uploads, beside 20 requests a second"""
    return await site.beside(8, "POST /shared HTTP/1.1\r\nhost: x\r\ncontent-length: 9999\r\n\r\n")


async def unread_stream(site: Site) -> list[Answer]:
    """The same, with an unread stream of 1,500 MB"""
    return await site.beside(1, "GET /shared?megabytes=1500 HTTP/1.1\r\nhost: x\r\n\r\n")


async def unread_streams(site: Site) -> list[Answer]:
    """The same, with 8 unread streams of 200 MB"""
    return await site.beside(8, "GET /shared?megabytes=200 HTTP/1.1\r\nhost: x\r\n\r\n")


Scenario = Callable[[Site], Awaitable[list[Answer]]]
SCENARIOS: tuple[Scenario, ...] = (
    mixed_lengths,
    killed_replica,
    backlog,
    scale_down,
    stalled_uploads,
    unread_stream,
    unread_streams,
)


async def measure(url: str, pid: int, shrink: Path) -> list[list[object]]:
    timeout, results = aiohttp.ClientTimeout(total=PATIENCE_S), []
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        site = Site(session, URL(url).origin(), shrink)
        for scenario in SCENARIOS:
            # For replicas that are still starting or stopping.
            await asyncio.sleep(15)
            before = peak = memory_mb(pid)
            running = asyncio.ensure_future(scenario(site))
            while not (await asyncio.wait([running], timeout=3))[0]:
                peak = max(peak, await asyncio.to_thread(memory_mb, pid))
            latencies = sorted(answer.latency for answer in running.result())
            lost = sum(not answer.pid for answer in running.result())
            p99 = latencies[math.ceil(0.99 * len(latencies)) - 1]
            results.append([f"{lost} of {len(latencies)}", f"{p99:.3f}", f"{peak - before:,.0f}"])
    return results


def table() -> str:
    results = {}
    for peer in (RAYDOCK, STOCK):
        with tempfile.TemporaryDirectory() as folder:
            shrink = Path(folder) / "shrink"
            os.environ["SHRINK"] = str(shrink)
            with server(peer, APPS / "contention", {}, route="/shared") as started:
                results[peer] = asyncio.run(measure(started.url, started.pid, shrink))
    rows = (
        [scenario.__doc__, *(f"{ours} / {theirs}" for ours, theirs in zip(*both, strict=True))]
        for scenario, *both in zip(SCENARIOS, results[RAYDOCK], results[STOCK], strict=True)
    )
    return markdown([f"{RAYDOCK} / {STOCK}", "Lost", "p99 (s)", "Memory added (MB)"], rows)


if __name__ == "__main__":
    print(table())

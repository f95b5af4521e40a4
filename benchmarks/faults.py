"""What the runtime loses under faults, and whether its memory stays level: `make bench-faults`."""

import asyncio
import itertools
import os
import signal
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import httpx

from benchmarks import contention, largest_bodies
from benchmarks.report import markdown
from benchmarks.servers import APPS, memory_mb
from raydock.local.launch import Runtime, local_launch, running

CAPACITY = 100  # Requests a second: see apps/faults/deployment.py.
ANSWERED, REFUSED, NOT_CONNECTED, BROKEN = "200", "clean 503", "not connected", "other"
# What became of each request, by its number.
Outcomes = dict[int, str]


@contextmanager
def runtime(ledger: Path, **variables: str) -> Iterator[Runtime]:
    ledger.write_text("")
    launch = local_launch(APPS / "faults", variables={"LEDGER": str(ledger), **variables})
    with running(launch, ledger.with_suffix(".log")) as started:
        started.wait_until_healthy(300)
        yield started


async def send(session: aiohttp.ClientSession, url: str, number: int) -> str:
    try:
        async with session.post(url, data=str(number)) as response:
            body = await response.read()
    except aiohttp.ClientConnectorError:
        return NOT_CONNECTED
    except aiohttp.ClientError:
        return BROKEN
    if response.status == 503 and "Retry-After" in response.headers and b'"error"' in body:
        return REFUSED
    return ANSWERED if response.status == 200 else BROKEN


async def offer(
    url: str, rate: int, seconds: int, halfway: Callable[[], None] = lambda: None
) -> Outcomes:
    """Sends at a steady rate, however slowly the answers come."""
    loop = asyncio.get_running_loop()
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        began, requests = loop.time(), []
        loop.call_later(seconds / 2, halfway)
        for number in range(rate * seconds):
            await asyncio.sleep(began + number / rate - loop.time())
            requests.append(asyncio.create_task(send(session, url, number)))
        return dict(enumerate(await asyncio.gather(*requests)))


async def hammer(url: str, count: int) -> Outcomes:
    numbers, outcomes = iter(range(count)), {}

    async def connection(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            outcomes[number] = await send(session, url, number)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(connection(session) for _ in range(32)))
    return outcomes


def row(fault: str, outcomes: Outcomes, ledger: Path) -> list[object]:
    """A request is lost if a handler began it, as the ledger tells, and its caller got no 200."""
    runs = Counter(map(int, ledger.read_text().split()))
    ledger.write_text("")
    tally = Counter(outcomes.values())
    lost = sum(outcomes[number] != ANSWERED for number in runs)
    twice = sum(count > 1 for count in runs.values())
    kinds = (tally[kind] for kind in (ANSWERED, REFUSED, NOT_CONNECTED, BROKEN))
    return [fault, len(outcomes), *kinds, lost, twice]


def kill_a_replica(url: str) -> Outcomes:
    pid = httpx.post(url).json()
    return asyncio.run(offer(url, CAPACITY * 4 // 10, 20, lambda: os.kill(pid, signal.SIGKILL)))


def main() -> None:
    rows, memory = [], []
    with tempfile.TemporaryDirectory() as folder:
        ledger = Path(folder) / "ledger"
        with runtime(ledger) as started:
            url, pid = f"{started.url}/work", started.process.pid
            for sent in itertools.accumulate([10_000] * 10):
                outcomes = asyncio.run(hammer(f"{started.url}/echo", 10_000))
                failed = sum(outcome != ANSWERED for outcome in outcomes.values())
                memory.append([f"{sent:,} echo requests", failed, f"{memory_mb(pid):.0f}"])
            for turn in ("first", "second"):
                outcomes = asyncio.run(offer(url, 10 * CAPACITY, 10))
                rows.append(row(f"Ten times capacity, {turn} time", outcomes, ledger))
                memory.append([f"the {turn} overload", "", f"{memory_mb(pid):.0f}"])
            rows.append(row("SIGKILL to one replica of two", kill_a_replica(url), ledger))
            outcomes = asyncio.run(offer(url, 2 * CAPACITY, 10, started.process.terminate))
            status = started.process.wait()
            rows.append(row(f"SIGTERM at twice capacity (exit {status})", outcomes, ledger))
        with runtime(ledger, RAYDOCK_REPLAY="1") as started:
            outcomes = kill_a_replica(f"{started.url}/work")
            rows.append(row("SIGKILL to one replica of two, with replay", outcomes, ledger))

    kinds = [ANSWERED, REFUSED, NOT_CONNECTED, BROKEN]
    print(markdown(["Fault", "Sent", *kinds, "Lost", "Ran twice"], rows), end="\n\n")
    print(markdown(["After", "Not 200", "Memory (MB)"], memory), end="\n\n")
    print(largest_bodies.table(), contention.table(), sep="\n\n")


if __name__ == "__main__":
    main()

"""Sends the same requests one at a time, then many at once: python client.py URL"""

import argparse
import asyncio
import time
from statistics import mean

import httpx


async def measure(url: str, requests: int, concurrency: int) -> str:
    numbers = iter(range(requests))
    batch_sizes = []

    async def send_in_turn(client: httpx.AsyncClient) -> None:
        for number in numbers:
            response = await client.post(url, json={"text": f"This is sentence number {number}."})
            batch_sizes.append(response.raise_for_status().json()["batch_size"])

    limits = httpx.Limits(max_connections=concurrency)
    async with httpx.AsyncClient(limits=limits, timeout=60) as client:
        start = time.perf_counter()
        await asyncio.gather(*(send_in_turn(client) for _ in range(concurrency)))
        rate = requests / (time.perf_counter() - start)
    return f"{concurrency:3} at a time: {rate:4.0f} requests/s, mean batch {mean(batch_sizes):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", default="http://127.0.0.1:8000/")
    parser.add_argument("--requests", type=int, default=256)
    parser.add_argument("--concurrency", type=int, default=32)
    arguments = parser.parse_args()
    for concurrency in (1, arguments.concurrency):
        print(asyncio.run(measure(arguments.url, arguments.requests, concurrency)))


if __name__ == "__main__":
    main()

import asyncio
import os
from pathlib import Path

from ray import serve
from starlette.requests import Request


@serve.deployment(ray_actor_options={"num_cpus": 0.1})
async def answer(request: Request) -> bytes:
    return await request.body()


@serve.deployment(num_replicas=2, max_ongoing_requests=5, ray_actor_options={"num_cpus": 0.1})
class Work:
    """Takes 100 ms, so two replicas of five slots have a capacity of 100 requests a second."""

    def __init__(self) -> None:
        self.ledger = Path(os.environ["LEDGER"]).open("ab", buffering=0)  # noqa: SIM115

    async def __call__(self, request: Request) -> int:
        self.ledger.write(await request.body() + b"\n")
        await asyncio.sleep(0.1)
        return os.getpid()


echo = answer.bind()
work = Work.bind()

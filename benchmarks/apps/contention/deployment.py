import asyncio
import os
import signal
from collections.abc import AsyncIterator

from ray import serve
from starlette.requests import Request
from starlette.responses import StreamingResponse


async def flood(megabytes: int) -> AsyncIterator[bytes]:
    for _ in range(megabytes):
        yield b"x" * 1_000_000
        await asyncio.sleep(0)


@serve.deployment(ray_actor_options={"num_cpus": 0})
class Work:
    async def __call__(self, request: Request) -> int | StreamingResponse:
        await request.body()
        if megabytes := request.query_params.get("megabytes"):
            return StreamingResponse(flood(int(megabytes)))
        await asyncio.sleep(float(request.query_params.get("seconds", 0)))
        if request.url.path.endswith("/die"):
            os.kill(os.getpid(), signal.SIGKILL)
        return os.getpid()


app = Work.bind()

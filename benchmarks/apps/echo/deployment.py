from typing import Any

from ray import serve
from starlette.requests import Request


@serve.deployment
class Echo:
    async def __call__(self, request: Request) -> Any:
        return await request.json()


app = Echo.bind()

"""Requests to /invocations, sent alone or all at once."""

import asyncio
import json
from dataclasses import dataclass

import aiohttp


@dataclass(frozen=True)
class Reply:
    status: int
    body: dict


@dataclass(frozen=True)
class Client:
    url: str
    route: str = "/"

    def answer(self, body, content_type="application/json"):
        [reply] = self.send([body], content_type)
        assert reply.status == 200, reply.body
        return reply.body

    def refusal(self, body):
        [reply] = self.send([body])
        assert reply.status == 400, reply.body
        return reply.body["error"]

    def send(self, bodies, content_type="application/json"):
        return asyncio.run(self._send(bodies, content_type))

    async def _send(self, bodies, content_type):
        headers = {
            "Content-Type": content_type,
            "X-Amzn-SageMaker-Custom-Attributes": f"route={self.route}",
        }
        async with aiohttp.ClientSession(self.url, headers=headers) as session:

            async def post(body):
                data = body if isinstance(body, bytes) else json.dumps(body)
                async with session.post("/invocations", data=data) as response:
                    is_json = response.content_type == "application/json"
                    assert is_json, (response.status, await response.text())
                    return Reply(response.status, await response.json())

            return await asyncio.gather(*map(post, bodies))

"""Requests over plain HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from urllib.parse import urljoin, urlsplit

import aiohttp

from raydock.client.exchange import RequestError, Send, model_error
from raydock.client.request import CHAT_ROUTE, CUSTOM_ATTRIBUTES, Request
from raydock_runtime import contract
from raydock_runtime.findings import RaydockError

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Url:
    address: str
    logs: str | None = None
    unreachable: str = "Check the address. `raydock serve` prints it once the model is ready."

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.address)
            valid = parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise RaydockError(
                f"{self.address} is not a valid URL", "Write one such as http://127.0.0.1:8000/."
            )

    @property
    def chat_route(self) -> str | None:
        """The route of a chat, unless the address already names one."""
        path = urlsplit(self.address).path.rstrip("/")
        if path in ("", contract.SAGEMAKER_INVOKE_PATH):
            return CHAT_ROUTE
        # The base URL that an OpenAI client is given.
        return path.removesuffix("/v1") + CHAT_ROUTE if path.endswith("/v1") else None

    @asynccontextmanager
    async def connect(self, connections: int) -> AsyncIterator[Send]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=connections),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        ) as session:
            yield partial(self._send, session)

    async def _send(self, session: aiohttp.ClientSession, request: Request) -> AsyncIterator[bytes]:
        headers = {"Content-Type": request.content_type, "Accept": request.accept}
        address = self.address
        if request.custom_attributes and urlsplit(address).path == contract.SAGEMAKER_INVOKE_PATH:
            headers[CUSTOM_ATTRIBUTES] = request.custom_attributes
        elif request.route:
            address = urljoin(address, f"/{request.route.lstrip('/')}")
        # aiohttp writes bytes in one call that holds up the event loop, and a stream in pieces.
        body = BytesIO(request.body) if len(request.body) > 1 << 20 else request.body
        try:
            async with session.post(address, data=body, headers=headers) as response:
                if not response.ok:
                    raise model_error(
                        response.status, await response.text(errors="replace"), self.logs
                    )
                async for chunk in response.content.iter_any():
                    yield chunk
        except aiohttp.ClientError as error:
            raise RequestError(
                f"no whole answer from {address}: {error}", self.unreachable, kind="connection"
            ) from error

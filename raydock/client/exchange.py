"""One request and its answer, the same for every kind of target."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from raydock.client.request import Request
from raydock.client.terminal import printable
from raydock_runtime.findings import RaydockError

# Sends one request, and yields the answer as it arrives.
Send = Callable[[Request], AsyncIterator[bytes]]


class Target(Protocol):
    @property
    def logs(self) -> str | None:
        """The command that reads the model's log."""

    def connect(self, connections: int) -> AbstractAsyncContextManager[Send]: ...


class RequestError(RaydockError):
    """A request that got no good answer. Failures with the same `kind` are counted together."""

    def __init__(self, message: str, remedy: str = "", *, kind: str = "error") -> None:
        # The message may quote a server.
        super().__init__(printable(message), remedy)
        self.kind = kind


def model_error(status: int, text: str, logs: str | None) -> RequestError:
    return RequestError(
        f"the model answered {status}: {text.strip()}", logs_remedy(logs), kind=f"HTTP {status}"
    )


def logs_remedy(logs: str | None) -> str:
    return f"Its logs: {logs}" if logs else ""


async def exchange(
    send: Send, request: Request, receive: Callable[[bytes], object], timeout: float | None
) -> None:
    try:
        async with asyncio.timeout(timeout):
            async for chunk in send(request):
                receive(chunk)
    except TimeoutError as error:
        raise RequestError(f"no whole answer within {timeout:g} s", kind="timeout") from error


def ask(
    target: Target,
    request: Request,
    receive: Callable[[bytes], object],
    timeout: float | None = None,
) -> None:
    """Sends one request, and hands each piece of the answer to `receive`."""

    async def once() -> None:
        async with target.connect(1) as send:
            await exchange(send, request, receive, timeout)

    asyncio.run(once())

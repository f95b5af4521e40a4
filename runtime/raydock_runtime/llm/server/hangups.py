"""Tells vLLM of a caller's leaving as uvicorn does: by a message, where Serve cancels the task.

vLLM answers in a task of its own, which it stops on that message. A cancellation would pass that
task by, and it would go on making tokens for nobody.
"""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Hangups:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        gone: asyncio.Future[Message] = asyncio.get_running_loop().create_future()

        async def receive_until_gone() -> Message:
            coming = asyncio.ensure_future(receive())
            try:
                await asyncio.wait([coming, gone], return_when=asyncio.FIRST_COMPLETED)
                return gone.result() if gone.done() else coming.result()
            finally:
                coming.cancel()

        async def send_until_gone(message: Message) -> None:
            if not gone.done():
                await send(message)

        answering = asyncio.ensure_future(self._app(scope, receive_until_gone, send_until_gone))
        try:
            await asyncio.shield(answering)
        except asyncio.CancelledError:
            gone.set_result({"type": "http.disconnect"})
            await asyncio.gather(answering, return_exceptions=True)
            raise

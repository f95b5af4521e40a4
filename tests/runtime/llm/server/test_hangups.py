import asyncio

import pytest

from raydock_runtime.llm.server.hangups import Hangups


def test_a_cancellation_reaches_the_app_as_a_disconnect_and_its_late_answer_is_dropped():
    heard, sent = [], []

    async def app(scope, receive, send):
        await send({"type": "early"})
        heard.append(await receive())
        await send({"type": "late"})

    async def send(message):
        sent.append(message["type"])

    async def call_and_cancel():
        call = asyncio.create_task(Hangups(app)({"type": "http"}, asyncio.Event().wait, send))
        while not sent:
            await asyncio.sleep(0)
        call.cancel()
        await call

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(call_and_cancel())
    assert (heard, sent) == ([{"type": "http.disconnect"}], ["early"])

"""Waiting for an endpoint that has scaled to zero."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from raydock.client.exchange import RequestError

# The kind of error for a call that SageMaker refused, and never gave to a container.
NO_CAPACITY = "no capacity"
PAUSE_SECONDS = 10.0
PROGRESS_SECONDS = 60.0
LONGEST_SECONDS = 3600.0

Answer = TypeVar("Answer")


async def when_awake(
    call: Callable[[], Awaitable[Answer]],
    *,
    is_off: Callable[[], Awaitable[bool]],
    show: Callable[[str], None],
) -> Answer:
    """Repeats `call` while it finds no instance. Those failures are what wakes the endpoint."""
    began, shown = time.monotonic(), None
    while True:
        try:
            return await call()
        except RequestError as error:
            if error.kind != NO_CAPACITY:
                raise
        waited = time.monotonic() - began
        if shown is None or waited - shown >= PROGRESS_SECONDS:
            if await is_off():
                raise RequestError(
                    "the schedule has turned the endpoint off, so no call wakes it",
                    "`raydock check` shows when it comes back.",
                    kind=NO_CAPACITY,
                )
            show(
                "The endpoint has no instance. Waking it takes some minutes; Ctrl-C stops waiting."
                if shown is None
                else f"Still waking, after {waited / 60:.0f} min"
            )
            shown = waited
        if waited >= LONGEST_SECONDS:
            raise RequestError(
                f"the endpoint has not woken in {waited / 60:.0f} minutes",
                "`raydock status` shows why. AWS may have no instance of its type, or no quota.",
                kind=NO_CAPACITY,
            )
        await asyncio.sleep(PAUSE_SECONDS)

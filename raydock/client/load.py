"""Many requests at once, and what they measured."""

import asyncio
import json
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from raydock.client.answers.tokens import TimedAnswer, Tokens
from raydock.client.exchange import RequestError, Send, Target, ask, exchange
from raydock.client.request import Request
from raydock.client.sagemaker import AsyncEndpoint, Endpoint
from raydock.client.waking import NO_CAPACITY
from raydock_runtime.findings import RaydockError

PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}

# Names the group that an answer is counted in.
Grouping = Callable[[bytes], str]


@dataclass
class Measurement:
    seconds: float = 0
    # Of good answers only: a quick refusal would make the percentiles look better.
    latencies: list[float] = field(default_factory=list)
    errors: Counter[str] = field(default_factory=Counter)
    first_errors: dict[str, RequestError] = field(default_factory=dict)
    tally: Counter[str] = field(default_factory=Counter)
    tokens: Tokens = field(default_factory=Tokens)

    @property
    def sent(self) -> int:
        return len(self.latencies) + self.errors.total()

    def summary(self) -> dict[str, Any]:
        return {
            "version": 1,
            "requests": self.sent,
            "succeeded": len(self.latencies),
            "seconds": self.seconds,
            "per_second": len(self.latencies) / self.seconds if self.latencies else 0,
            "latency_ms": _percentiles(self.latencies),
            "first_token_ms": _percentiles(self.tokens.first),
            "tokens": self.tokens.summary(self.seconds),
            "errors": dict(self.errors.most_common()),
            "tally": dict(self.tally.most_common()),
        }


def _percentiles(seconds: list[float]) -> dict[str, float]:
    ordered = sorted(seconds)
    return {
        name: 1000 * ordered[math.ceil(len(ordered) * rank / 100) - 1]
        for name, rank in PERCENTILES.items()
        if ordered
    }


def tally_by(expression: str) -> Grouping:
    try:
        query = jmespath.compile(expression)
    except JMESPathError as error:
        raise RaydockError(
            f"{expression!r} is not a JMESPath expression",
            "Name a field of the answer, such as batch_size or 'predictions[0].label'.",
        ) from error

    def group(answer: bytes) -> str:
        try:
            return json.dumps(query.search(json.loads(answer)), ensure_ascii=False)
        except ValueError:
            return "(unreadable)"

    return group


def measure(
    target: Target,
    request: Request,
    *,
    requests: int,
    concurrency: int,
    timeout: float | None = None,
    tally: Grouping | None = None,
    advance: Callable[[], object] = lambda: None,
    show: Callable[[str], None] = lambda message: None,
) -> Measurement:
    """Keeps `concurrency` requests in flight. Ctrl-C ends it early, with what it has so far."""
    measured = Measurement()
    if isinstance(target, AsyncEndpoint):
        target = replace(target, retry=False)

    async def caller(send: Send, turns: Iterator[int], began: float) -> None:
        for _ in turns:
            answer = TimedAnswer()
            try:
                await exchange(send, request, answer.feed, timeout)
                answer.close(target.logs, chat=request.chat)
            except RequestError as error:
                measured.errors[error.kind] += 1
                measured.first_errors.setdefault(error.kind, error)
            else:
                measured.latencies.append(answer.latency)
                measured.tokens.add(answer)
                if tally:
                    measured.tally[tally(b"".join(answer.chunks))] += 1
            measured.seconds = time.perf_counter() - began
            advance()

    async def callers() -> None:
        async with target.connect(concurrency) as send:
            turns, began = iter(range(requests)), time.perf_counter()
            await asyncio.gather(*(caller(send, turns, began) for _ in range(concurrency)))

    with suppress(KeyboardInterrupt):
        if isinstance(target, Endpoint) and target.component:
            _wake(replace(target, waking=show), request)
            target = replace(target, waking=None)
        asyncio.run(callers())
    return measured


def _wake(endpoint: Endpoint, request: Request) -> None:
    """Sends one request that is not measured, so that no figure includes a wake-up."""
    try:
        ask(endpoint, request, lambda chunk: None)
    except RequestError as error:
        # The measured requests will meet any other failure, and count it.
        if error.kind == NO_CAPACITY:
            raise

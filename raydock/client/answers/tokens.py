"""What a load test measures of answers in OpenAI's format."""

import statistics
import time
from dataclasses import dataclass, field
from typing import Any

from raydock.client.answers.completion import Completion


class TimedAnswer:
    """One answer, and when it and its first token came, in seconds from sending."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.completion = Completion()
        self.first_token: float | None = None
        self.latency = 0.0
        self._sent = time.perf_counter()

    def feed(self, chunk: bytes) -> None:
        self.chunks.append(chunk)
        self.completion.feed(chunk)
        if self.first_token is None and self.completion.pieces:
            self.first_token = time.perf_counter() - self._sent

    def close(self, logs: str | None, *, chat: bool) -> None:
        self.latency = time.perf_counter() - self._sent
        self.completion.close(logs, chat=chat)
        if self.first_token is None and self.completion.pieces:
            self.first_token = self.latency


@dataclass
class Tokens:
    input: int = 0
    output: int = 0
    first: list[float] = field(default_factory=list)
    # Tokens a second of each request, from sending to the answer's end.
    rates: list[float] = field(default_factory=list)
    streamed: bool = False
    # Some stream had no `usage`, so its events were counted.
    estimated: bool = False

    def add(self, answer: TimedAnswer) -> None:
        completion = answer.completion
        output = completion.output_tokens
        if output is None and completion.streamed and completion.pieces:
            output, self.estimated = completion.pieces, True
        self.input += completion.input_tokens or 0
        if output:
            self.output += output
            self.rates.append(output / answer.latency)
        if answer.first_token is not None:
            self.first.append(answer.first_token)
            self.streamed |= completion.streamed

    def summary(self, seconds: float) -> dict[str, Any]:
        if not (self.input or self.output):
            return {}
        return {
            "input": self.input,
            "output": self.output,
            "input_per_second": self.input / seconds,
            "output_per_second": self.output / seconds,
            "output_per_second_per_request": statistics.median(self.rates or [0]),
            "estimated": self.estimated,
        }

"""Prints one answer as it arrives."""

import codecs
import sys
from typing import TextIO

from raydock.client.answers.completion import Completion
from raydock.client.exchange import Target, ask
from raydock.client.request import Request
from raydock.client.terminal import printable


class Lines:
    """Text for a person to read."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._open = False

    def write(self, text: str) -> None:
        if text := printable(text):
            encoding = self._stream.encoding
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            self._stream.flush()
            self._open = not text.endswith("\n")

    def end(self) -> None:
        if self._open:
            self.write("\n")


def print_answer(target: Target, request: Request, timeout: float | None) -> None:
    completion, lines, terminal = Completion(), Lines(sys.stdout), sys.stdout.isatty()
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def receive(chunk: bytes) -> None:
        if terminal:
            lines.write(decoder.decode(chunk))
        else:
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
        completion.feed(chunk)

    try:
        ask(target, request, receive, timeout)
    finally:
        lines.write(decoder.decode(b"", final=True))
        lines.end()
    completion.close(target.logs)


def print_chat(target: Target, request: Request, timeout: float | None) -> None:
    """The answer goes to standard output, and a model's reasoning to standard error."""
    answer, aside = Lines(sys.stdout), Lines(sys.stderr)

    def write_answer(text: str) -> None:
        aside.end()
        answer.write(text)

    completion = Completion(write_answer, aside.write)
    try:
        ask(target, request, completion.feed, timeout)
        completion.close(target.logs, chat=True)
    finally:
        aside.end()
        answer.end()
    if "length" in completion.ends.values():
        aside.write("note: the answer stopped at --max-tokens, or at the model's own limit\n")

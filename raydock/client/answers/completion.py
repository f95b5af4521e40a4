"""Reads an answer in OpenAI's format, streamed or whole. Any other answer is left alone."""

import codecs
import json
from collections.abc import Callable
from typing import Any

from raydock.client.answers.events import EventParser
from raydock.client.exchange import RequestError, logs_remedy

EVENT_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")
# A longer answer that is not a stream is not read.
MAX_WHOLE_BYTES = 64 << 20
# vLLM's reasons for an answer that the engine gave up on.
FAILED_ENDS = ("abort", "error")

Write = Callable[[str], object]


class Completion:
    """Takes an answer's bytes as they arrive, and hands on the text in them."""

    def __init__(self, text: Write = lambda _: None, reasoning: Write = lambda _: None) -> None:
        self._write_text, self._write_reasoning = text, reasoning
        self._held = bytearray()
        self._events: EventParser | None = None
        self._done = False
        self._error: str | None = None
        # The finish_reason of each choice, which is None until it ends.
        self.ends: dict[str, str | None] = {}
        # How many times a choice held something generated. In a stream, about one for each token.
        self.pieces = 0
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None

    @property
    def streamed(self) -> bool:
        return self._events is not None

    def feed(self, chunk: bytes) -> None:
        if self._events is None:
            if len(self._held) <= MAX_WHOLE_BYTES:
                self._held += chunk
            if not self._held[:64].lstrip(codecs.BOM_UTF8 + b"\r\n").startswith(EVENT_STARTS):
                return
            self._events, chunk = EventParser(), bytes(self._held)
        for data in self._events.feed(chunk):
            self._read_event(data)

    def close(self, logs: str | None = None, *, chat: bool = False) -> None:
        """Raises RequestError for an answer that began with status 200 and then failed."""
        if self._events is not None:
            for data in self._events.close():
                self._read_event(data)
        elif b'"choices"' in self._held or b'"usage"' in self._held:
            self._read(_object(self._held))
        if self._error is not None:
            kind, message = "stream error", f"the stream held an error: {self._error}"
        elif failed := [end for end in self.ends.values() if end in FAILED_ENDS]:
            kind, message = "aborted", f"the model gave up (finish_reason: {failed[0]})"
        elif self.streamed and not self._done and None in self.ends.values():
            kind, message = "cut short", "the stream ended before the answer did"
        elif chat and not self.ends:
            start = self._held[:200].decode(errors="replace") or "(it is empty)"
            raise RequestError(
                f"the answer is not a chat completion: {start}",
                "--chat is for a model with OpenAI's API. Give any other model a body.",
                kind="not a chat",
            )
        else:
            return
        raise RequestError(message, logs_remedy(logs), kind=kind)

    def _read_event(self, data: str) -> None:
        if data.strip() == "[DONE]":
            self._done = True
            return
        event = _object(data)
        error = event if event.get("object") == "error" else event.get("error")
        # A handler's own stream may mean something else by `error`.
        if error and (self.ends or "message" in _mapping(error)):
            self._error = self._error or str(_mapping(error).get("message", error))
        else:
            self._read(event)

    def _read(self, answer: dict[str, Any]) -> None:
        usage = _mapping(answer.get("usage"))
        if isinstance(count := usage.get("prompt_tokens"), int):
            self.input_tokens = count
        if isinstance(count := usage.get("completion_tokens"), int):
            self.output_tokens = count
        choices = answer.get("choices")
        for choice in map(_mapping, choices if isinstance(choices, list) else ()):
            # `choices` alone is too common a word.
            if "delta" in choice or "message" in choice or "finish_reason" in choice:
                self._read_choice(choice)

    def _read_choice(self, choice: dict[str, Any]) -> None:
        index = str(choice.get("index"))
        self.ends[index] = _text(choice.get("finish_reason")) or self.ends.get(index)
        message = _mapping(choice.get("delta") or choice.get("message"))
        reasoning = _text(message.get("reasoning") or message.get("reasoning_content"))
        text = _text(message.get("content") or message.get("refusal") or choice.get("text"))
        if reasoning:
            self._write_reasoning(reasoning)
        if text:
            self._write_text(text)
        if reasoning or text or message.get("tool_calls"):
            self.pieces += 1


def _object(data: str | bytearray) -> dict[str, Any]:
    try:
        return _mapping(json.loads(data))
    except (ValueError, RecursionError):
        return {}


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""

"""Server-sent events, from bytes that may be split or joined anywhere."""

import codecs


class EventParser:
    """Gives the `data` of each event. Lines are cut as bytes, so a character may come in parts."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> list[str]:
        if not chunk:
            return []
        # The two bytes of a CRLF can come apart, and are still one line end.
        rest = chunk.removeprefix(b"\n") if self._after_return else chunk
        self._after_return = chunk.endswith(b"\r")
        events = []
        for part in rest.splitlines(keepends=True):
            self._line += part
            if part.endswith((b"\r", b"\n")):
                events += self._end_line()
        return events

    def close(self) -> list[str]:
        """The last event, if no blank line came after it."""
        return self._end_line() + self._end_line()

    def _end_line(self) -> list[str]:
        line = bytes(self._line).rstrip(b"\r\n").removeprefix(codecs.BOM_UTF8)
        self._line.clear()
        if line:
            name, _, value = line.partition(b":")
            if name == b"data":
                self._data.append(value.removeprefix(b" "))
            return []
        data, self._data = self._data, []
        return [b"\n".join(data).decode(errors="replace")] if data else []

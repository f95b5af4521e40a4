"""The bytes that all bodies together may take, from their first byte to their response's end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

# An upload that has not brought this much in this long is stalled, and gives way to others.
_STRIDE_BYTES = 2**16
_STALLED_AFTER_S = 1


@dataclass(eq=False)
class Upload:
    drop: Callable[[], None]
    size: int = 0
    whole: bool = False
    moved_at: float = field(default_factory=time.monotonic)


class Budget:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._held = 0
        self._uploads: set[Upload] = set()

    @contextmanager
    def upload(self, drop: Callable[[], None]) -> Iterator[Upload]:
        upload = Upload(drop)
        self._uploads.add(upload)
        try:
            yield upload
        finally:
            self._release(upload)

    def could_take(self, size: int) -> bool:
        """An announced size reserves nothing, or saying it would be enough to shut others out."""
        if self._held + size <= self.limit:
            return True
        return sum(upload.size for upload in self._uploads if upload.whole) + size <= self.limit

    def take(self, upload: Upload, size: int) -> bool:
        now = time.monotonic()
        if self._held + size > self.limit:
            stalled = [
                other
                for other in self._uploads - {upload}
                if other.size and not other.whole and now - other.moved_at > _STALLED_AFTER_S
            ]
            for other in sorted(stalled, key=lambda other: -other.size):
                if self._held + size > self.limit:
                    self._release(other)
                    other.drop()
        if self._held + size > self.limit or upload not in self._uploads:
            return False
        if (upload.size + size) // _STRIDE_BYTES > upload.size // _STRIDE_BYTES:
            upload.moved_at = now
        upload.size += size
        self._held += size
        return True

    def _release(self, upload: Upload) -> None:
        if upload in self._uploads:
            self._uploads.remove(upload)
            self._held -= upload.size

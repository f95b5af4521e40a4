"""One stream for the container: every process's stdout and stderr."""

import os
import queue
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_STDOUT, _STDERR = 1, 2
_CHUNK_BYTES = 2**16
_HELD_CHUNKS = 256
# A reader that takes nothing for this long is no longer waited for.
_PATIENCE_S = 2


@contextmanager
def merged_output(noise: re.Pattern[bytes]) -> Iterator[None]:
    """Sends what this process and its descendants write to the real stdout, less the noise."""
    real = os.dup(_STDOUT)
    source, sink = os.pipe()
    chunks: queue.Queue[bytes] = queue.Queue(_HELD_CHUNKS)
    writer = threading.Thread(target=_write, args=(chunks, real), daemon=True)
    writer.start()
    threading.Thread(target=_read, args=(source, noise, chunks), daemon=True).start()
    os.dup2(sink, _STDOUT)
    os.dup2(sink, _STDERR)
    os.close(sink)
    try:
        yield
    finally:
        os.dup2(real, _STDOUT)
        os.dup2(real, _STDERR)
        writer.join(_PATIENCE_S)


def _read(source: int, noise: re.Pattern[bytes], chunks: queue.Queue[bytes]) -> None:
    """Never waits long, or an unread stdout would stop every process that prints."""
    lost = 0
    # In chunks, not lines, so that a progress bar shows and a line with no end takes no memory.
    while chunk := os.read(source, _CHUNK_BYTES):
        if chunk := noise.sub(b"", chunk):
            note = b"\nraydock: stdout was not read, and %d bytes were lost\n" % lost
            try:
                chunks.put(note + chunk if lost else chunk, block=not lost, timeout=_PATIENCE_S)
                lost = 0
            except queue.Full:
                lost += len(chunk)
    chunks.put(b"")


def _write(chunks: queue.Queue[bytes], destination: int) -> None:
    while chunk := chunks.get():
        # A reader that has gone away must not stall every process that writes.
        with suppress(OSError), open(destination, "wb", closefd=False) as stream:
            stream.write(chunk)

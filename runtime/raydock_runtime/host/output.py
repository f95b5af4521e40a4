"""One stream for the container: every process's stdout and stderr, less the noise."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_STDOUT, _STDERR = 1, 2
_NOISY_LINES = (
    # For the log forwarder that this runtime leaves out.
    rb":(job_id|task_name|actor_name|task_attempt_\w+):.*",
    # Printed on every start, and of no use.
    rb".* Set ray log level from environment variable .*",
    rb"======== Running on http://127\.0\.0\.1:\d+ ========|\(Press CTRL\+C to quit\)",
    rb".*/ray/runtime_context\.py:\d+: RayDeprecationWarning.*\n.*\n.*is_nil\(\)",
    # HAProxy calls it a warning when it does as it was told.
    rb"\[(NOTICE|WARNING)\] .*(server registered|maintenance|stopped \(cumulated).*",
)
_NOISE = re.compile(rb"^(%b)$\n?" % b"|".join(_NOISY_LINES), re.MULTILINE)


@contextmanager
def merged_output() -> Iterator[None]:
    """Sends what this process and its descendants write to the real stdout."""
    real = os.dup(_STDOUT)
    source, sink = os.pipe()
    copier = threading.Thread(target=_copy, args=(source, real), daemon=True)
    copier.start()
    os.dup2(sink, _STDOUT)
    os.dup2(sink, _STDERR)
    os.close(sink)
    try:
        yield
    finally:
        os.dup2(real, _STDOUT)
        os.dup2(real, _STDERR)
        copier.join(1)


def _copy(source: int, destination: int) -> None:
    # In chunks, not lines, so that a progress bar shows and a line with no end takes no memory.
    while chunk := os.read(source, 2**16):
        # A reader that has gone away must not stall every process that writes.
        with suppress(OSError), open(destination, "wb", closefd=False) as stream:
            stream.write(_NOISE.sub(b"", chunk))

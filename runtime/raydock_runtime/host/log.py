"""The runtime's own lines. They bypass `logging`, which Ray and users' code both configure."""

import time


def log(message: object) -> None:
    # One write, so that a line is never interleaved with another process's.
    print(f"{time.strftime('%Y-%m-%d %H:%M:%S')} raydock: {message}\n", end="", flush=True)

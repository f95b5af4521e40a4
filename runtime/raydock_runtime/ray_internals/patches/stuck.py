"""Ends a replica that no longer answers anything. Serve's health check would go on passing."""

import faulthandler
import os
import signal
import time

from raydock_runtime.host.log import log
from raydock_runtime.ray_internals.variables import REQUEST_TIMEOUT

# One request that is too slow, or several at once, prove nothing.
_TIMEOUTS = 3


class Silence:
    """Adds up the time that callers have waited in vain since this replica last answered one."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._counted_until = 0.0

    def end(self) -> None:
        self._seconds, self._counted_until = 0.0, time.monotonic()

    def caller_gave_up(self, waited: float, replica: str) -> None:
        now = time.monotonic()
        self._seconds += min(waited, now - self._counted_until)
        self._counted_until = now
        # Half a timeout short, since a request has spent some of its time before it gets here.
        if self._seconds > (_TIMEOUTS - 0.5) * float(os.environ[REQUEST_TIMEOUT]):
            log(
                f"{replica} is stuck: it has had requests for {self._seconds:.0f} s and answered "
                "none. It will be replaced. Its threads are here:"
            )
            faulthandler.dump_traceback()
            os.kill(os.getpid(), signal.SIGKILL)


silence = Silence()

"""Ray workers forked from one process that has imported Serve.

Serve's controller, proxy, build task and replicas each spend seconds and over 100 MB importing
the same modules, one after another. Forked, they start at once and share those pages. The server
never imports a user's code, and never starts Ray, gRPC or CUDA, none of which survives a fork.
"""

import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from raydock_runtime.host.processes import spawn
from raydock_runtime.ray_internals.patches.threads import BLAS_THREADS, THREADS


def start_fork_server(scratch: Path, on_process: Callable[[str, int], None]) -> list[str]:
    """Returns the command that the raylet must put in place of `python` to start a worker."""
    address = str(scratch / "fork.sock")
    # Bound here, so that a worker asked for while the server still imports waits its turn.
    with socket.create_server(address, family=socket.AF_UNIX, backlog=1024) as listener:
        server = [sys.executable, "-P", "-m", f"{__name__}.server", str(listener.fileno())]
        # Arrow's allocator would start a thread on import, and a fork is safe only with none.
        environment = {**os.environ, "JE_ARROW_MALLOC_CONF": "background_thread:false"}
        # So would NumPy, one for each core. Each worker sets its own number after the fork.
        if THREADS not in environment:
            environment.setdefault(BLAS_THREADS, "1")
        on_process("fork server", spawn(server, environment, [listener.fileno()]).pid)
    return [sys.executable, "-IS", str(Path(__file__).with_name("client.py")), address]

"""Imports Serve once, then forks a Ray worker for each request on the listening socket."""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
from typing import Any

import numpy

from raydock_runtime.ray_internals.patches.threads import BLAS_THREADS

WORKER_MODULES = (
    "ray._private.workers.default_worker",
    "ray.serve._private.controller",
    "ray.serve._private.proxy",
    "ray.serve._private.replica",
    "threadpoolctl",
    "raydock_runtime.ray_internals.worker_setup",
)


def _next_worker(listener: socket.socket) -> dict[str, Any]:
    """Returns only in a child, with the request that it was forked for."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        connection, _ = listener.accept()
        with connection, connection.makefile() as stream:
            if os.fork() == 0:
                listener.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                request: dict[str, Any] = json.load(stream)
                return request


def _become_worker(request: dict[str, Any]) -> None:
    # When a worker ends, the raylet kills its whole process group.
    os.setpgid(0, 0)
    os.environ.pop(BLAS_THREADS, None)
    os.environ.update(request["environ"])
    # Python reseeds its own generator after a fork; every replica would share NumPy's sequence.
    numpy.random.seed()
    # The script that Ray would have run first takes these two options for itself.
    consumed = ("--language", "--serialized-runtime-env-context")
    sys.argv = [word for word in request["command"] if not word.startswith(consumed)]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    # A collection writes to every object, which would give each worker its own copy of the page.
    gc.disable()
    for module in WORKER_MODULES:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    _become_worker(_next_worker(socket.socket(fileno=int(sys.argv[1]))))

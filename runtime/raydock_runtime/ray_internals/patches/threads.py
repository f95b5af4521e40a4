"""Sets how many threads a worker computes with, before the user's code is imported in it."""

import os
import sys
import time
from pathlib import Path

import ray
from ray._private import utils

from raydock_runtime.ray_internals.variables import THREADS_FILE

THREADS = "OMP_NUM_THREADS"
BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_POLL_S = 0.01


def announce(file: Path, threads: int | None) -> None:
    """Called by the driver once it knows every deployment. None leaves it to Ray's rule."""
    draft = file.with_suffix(".draft")
    draft.write_text(str(threads or ""))
    draft.rename(file)


def patch() -> None:
    rays_rule = utils.set_num_threads_env_vars_if_unset

    def set_threads() -> list[str]:
        to_unset: list[str] = rays_rule()
        if THREADS in to_unset:
            if _is_replica():
                os.environ[THREADS] = _announced() or os.environ[THREADS]
            # NumPy fixed its threads on import, in the fork server.
            if "numpy" in sys.modules and BLAS_THREADS not in os.environ:
                from threadpoolctl import threadpool_limits

                threadpool_limits(int(os.environ[THREADS]), "blas")
        return to_unset

    utils.set_num_threads_env_vars_if_unset = set_threads


def _is_replica() -> bool:
    return (ray.get_runtime_context().get_actor_name() or "").startswith("SERVE_REPLICA::")


def _announced() -> str:
    file = Path(os.environ[THREADS_FILE])
    while not file.exists():
        time.sleep(_POLL_S)
    return file.read_text()

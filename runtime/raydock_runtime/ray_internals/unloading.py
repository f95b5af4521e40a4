"""Takes every application off a running Serve at once, for `raydock serve --reload`."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psutil
import ray
from ray.serve._private.constants import SERVE_NAMESPACE
from ray.serve.context import _get_global_client

_POLL_S = 0.02
# An import that is left to end does so quietly, where Ray would report its death and try it again.
_STUCK_IMPORT_S = 60


def unload() -> None:
    """Replicas are killed. Serve's own stop takes two seconds, or twenty for one that is stuck."""
    client = _get_global_client()
    ray.get(client._controller.delete_apps.remote(list(client.get_serve_details()["applications"])))
    while applications := client.get_serve_details()["applications"]:
        _kill_replicas(applications)
        time.sleep(_POLL_S)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if _holds_old_code(process):
                process.kill()


def _kill_replicas(applications: Mapping[str, Any]) -> None:
    deployments = (each for app in applications.values() for each in app["deployments"].values())
    for replica in (each for deployment in deployments for each in deployment["replicas"]):
        # Until Serve has given up on one that is starting, it would log the death as a fault.
        if replica["state"] != "STARTING":
            with suppress(ValueError):
                ray.kill(ray.get_actor(replica["actor_name"], namespace=SERVE_NAMESPACE))


def _holds_old_code(process: psutil.Process) -> bool:
    """An idle worker would run the next task with the modules that it has imported."""
    title = "".join(process.cmdline())
    stuck = time.time() - process.create_time() > _STUCK_IMPORT_S
    return title.startswith("ray::IDLE") or (stuck and title.startswith("ray::build_serve_app"))

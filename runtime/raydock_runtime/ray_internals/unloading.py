"""Takes every application off a running Serve at once, for `raydock serve --reload`."""

import time
from contextlib import suppress

import psutil
import ray
from ray.serve._private.common import REPLICA_ID_FULL_ID_STR_PREFIX
from ray.serve._private.constants import SERVE_NAMESPACE
from ray.serve.context import _get_global_client

_POLL_S = 0.02
# The titles of workers that have imported the old code, and would be given new tasks or never end.
_STALE_WORKERS = ("ray::IDLE", "ray::build_serve_application")


def unload() -> None:
    """Replicas are killed. Serve's own stop takes two seconds, or twenty for one that is stuck."""
    client = _get_global_client()
    _kill_replicas()
    ray.get(client._controller.delete_apps.remote(list(client.get_serve_details()["applications"])))
    while client.get_serve_details()["applications"]:
        _kill_replicas()
        time.sleep(_POLL_S)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "".join(process.cmdline()).startswith(_STALE_WORKERS):
                process.kill()


def _kill_replicas() -> None:
    for name in ray.util.list_named_actors():
        if name.startswith(REPLICA_ID_FULL_ID_STR_PREFIX):
            with suppress(ValueError):
                ray.kill(ray.get_actor(name, namespace=SERVE_NAMESPACE))

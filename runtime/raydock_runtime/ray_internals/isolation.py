"""The environment that keeps a Ray cluster to itself: no probes, no telemetry, its own token."""

import os
import secrets
import site
from collections.abc import Mapping
from pathlib import Path

# For serving and batch jobs alike. Not part of the isolation, which a stock Ray gets too.
RAY_DEFAULTS = {
    # Ray would run the model at a lower priority than its own bookkeeping.
    "RAY_worker_niceness": "0",
    # Ray's own deadline fails on a starved CPU.
    "RAY_raylet_start_wait_time_s": "300",
    # With the 64 MB of /dev/shm that containers get, the object store must go to disk.
    "RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE": "1",
}


def isolated_environment(scratch: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """A copy of `environ` for a process that has not yet imported Ray, and will start it.

    Ray asks cloud metadata addresses what it runs on, even with usage statistics off, unless
    `~/ray_bootstrap_config.yaml` exists. So HOME moves under `scratch`, and the caches and
    credentials that live in the user's own are pointed back there. Their settings win.
    """
    home = scratch / "home"
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")

    own = Path(environ.get("HOME", home))
    for name in (".aws", ".netrc"):
        if os.access(own / name, os.R_OK) and not (home / name).exists():
            (home / name).symlink_to(own / name)
    defaults = {
        "XDG_CACHE_HOME": str((own if os.access(own, os.W_OK) else home) / ".cache"),
        "PYTHONUSERBASE": site.getuserbase(),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        # Keeps Ray's ports on loopback. Without it, Ray finds its own address by connecting a
        # socket toward a public DNS server.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    return {**defaults, **environ, "HOME": str(home)}

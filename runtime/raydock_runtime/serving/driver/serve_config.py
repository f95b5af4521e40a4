"""The changes that the runtime makes to a Serve config before it deploys it."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from raydock_runtime.host.machine import LOOPBACK

Config = dict[str, Any]

_GPU_ACTOR_OPTIONS = ("num_gpus", "accelerator_type")


def behind_haproxy(config: Config, proxy_port: int) -> Config:
    """Serve listens on loopback. HAProxy takes over the address, timeouts and access log."""
    result = copy.deepcopy(config)
    root_path = (config.get("http_options") or {}).get("root_path", "")
    result["http_options"] = {"host": LOOPBACK, "port": proxy_port, "root_path": root_path}
    quiet = {"enable_access_log": False}
    result["logging_config"] = quiet | (config.get("logging_config") or {})
    for application in result["applications"]:
        if application.get("logging_config"):
            application["logging_config"] = quiet | application["logging_config"]
    return result


def with_libraries(config: Config, folders: Sequence[str]) -> Config:
    """A PYTHONPATH under `env_vars` replaces the one that holds the package's requirements."""
    result = copy.deepcopy(config)
    for application in result["applications"]:
        actors = (each.get("ray_actor_options") for each in application.get("deployments") or [])
        for owner in filter(None, (application, *actors)):
            variables = (owner.get("runtime_env") or {}).get("env_vars") or {}
            if "PYTHONPATH" in variables:
                variables["PYTHONPATH"] = ":".join(
                    filter(None, [variables["PYTHONPATH"], *folders])
                )
    return result


def without_gpus(config: Config, built: Mapping[str, Mapping[str, Config]] | None = None) -> Config:
    """Drops every GPU request, and overrides those that decorators made.

    `built` has each deployment's options as Serve reports them after import, by application.
    """
    result = copy.deepcopy(config)
    for application in result["applications"]:
        listed = {entry["name"]: entry for entry in application.get("deployments") or []}
        in_effect = (built or {}).get(application.get("name", "default"), listed)
        for name, options in in_effect.items():
            if overrides := _cpu_overrides(options):
                if built:
                    # Serve overlooks a change to a running deployment's bundles alone.
                    overrides.setdefault("ray_actor_options", _respelt(options))
                listed.setdefault(name, {"name": name}).update(overrides)
        application["deployments"] = list(listed.values())
    return result


def _cpu_overrides(options: Config) -> Config:
    overrides: Config = {}
    actor = options.get("ray_actor_options") or {}
    if any(actor.get(key) for key in _GPU_ACTOR_OPTIONS):
        kept = {key: value for key, value in actor.items() if key not in _GPU_ACTOR_OPTIONS}
        overrides["ray_actor_options"] = kept
    bundles = options.get("placement_group_bundles") or []
    if any(bundle.get("GPU") for bundle in bundles):
        # Ray refuses an empty bundle, so one that held only a GPU keeps a byte of memory.
        overrides["placement_group_bundles"] = [
            {key: amount for key, amount in bundle.items() if key != "GPU"} or {"memory": 1}
            for bundle in bundles
        ]
    return overrides


def _respelt(options: Config) -> Config:
    """The same actor options in other words: no GPU, said if it was unsaid and unsaid if said."""
    actor = dict(options.get("ray_actor_options") or {})
    if actor.pop("num_gpus", None) is None:
        actor["num_gpus"] = 0
    return actor

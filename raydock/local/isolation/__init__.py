"""A runtime with no network, as under `network_isolation`, that this machine can still call."""

import json
import site
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from raydock.local.launch import Launch

_BRIDGE = Path(__file__).with_name("bridge.py")
# Each would lead a library to what this machine has downloaded before.
_CACHES = (
    *("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE", "TORCH_HOME"),
    *("SENTENCE_TRANSFORMERS_HOME", "NLTK_DATA", "TIKTOKEN_CACHE_DIR", "XDG_CACHE_HOME"),
)


def why_not_isolated() -> str | None:
    """Why this machine cannot take the network from a process, if it cannot."""
    command = [sys.executable, "-I", str(_BRIDGE.with_name("namespace.py"))]
    probe = subprocess.run(command, capture_output=True, text=True)
    return (probe.stderr.strip() or "no reason given") if probe.returncode else None


def without_caches(launch: Launch, home: Path, own: Mapping[str, str]) -> Launch:
    """With an empty `home`, as a new container has. `own` are the service's variables."""
    home.mkdir(exist_ok=True)
    kept = {name: value for name, value in launch.environment.items() if name not in _CACHES}
    fresh = {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}
    wanted = {name: own[name] for name in _CACHES if name in own}
    return replace(launch, environment=kept | fresh | wanted)


def in_namespace(launch: Launch) -> Launch:
    bridge = [sys.executable, "-I", "-S", str(_BRIDGE), str(launch.port)]
    return _bridged(launch, bridge, unshare=True)


def through_exec(launch: Launch, exec_command: Sequence[str], inner_port: int) -> Launch:
    """For a container with no network, which `exec_command` can start a program in."""
    bridge = [*exec_command, "python3", "-I", "-S", "-c", _BRIDGE.read_text(), str(inner_port)]
    return _bridged(launch, bridge, unshare=False)


def _bridged(launch: Launch, bridge: list[str], *, unshare: bool) -> Launch:
    plan = {"port": launch.port, "command": [*launch.command], "bridge": bridge, "unshare": unshare}
    command = [sys.executable, "-P", "-m", __name__, json.dumps(plan)]
    # Each call starts a program, so quick checks would pile up and take the runtime's CPU.
    return replace(launch, command=command, ping_timeout=60, ping_pause=0.2 if unshare else 2)

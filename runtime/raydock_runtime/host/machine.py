"""What this machine, or the container's share of it, has."""

import os
import shutil
import socket
import subprocess
from collections.abc import Mapping
from pathlib import Path

import psutil

from raydock_runtime.host.log import log

LOOPBACK = "127.0.0.1"


def count_gpus(environ: Mapping[str, str] = os.environ) -> int:
    """The GPUs that nvidia-smi lists, less those that CUDA_VISIBLE_DEVICES hides."""
    program = shutil.which("nvidia-smi", path=environ.get("PATH"))
    if program is None:
        return 0
    listing = subprocess.run([program, "--list-gpus"], capture_output=True, text=True, check=False)
    if listing.returncode:
        log(f"warning: nvidia-smi failed, so no GPU counts: {listing.stdout}{listing.stderr}")
        return 0
    present = sum(line.startswith("GPU ") for line in listing.stdout.splitlines())
    if "CUDA_VISIBLE_DEVICES" not in environ:
        return present
    visible = environ["CUDA_VISIBLE_DEVICES"].split(",")
    return min(present, sum(device.strip() not in ("", "-1") for device in visible))


def count_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The CPUs that this process may use, under both its affinity and its container's quota."""
    allowed = len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        if (cgroup / files[0]).exists():
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            if quota.isdigit():
                return max(1, min(allowed, int(quota) // int(period)))
    return allowed


def count_cores() -> int:
    """The usable CPUs, less hyperthreads, which add nothing to dense arithmetic."""
    cpus = count_cpus()
    return min(cpus, psutil.cpu_count(logical=False) or cpus)


def free_port() -> int:
    return reserve_port(0)


def reserve_port(port: int) -> int:
    """Keeps a port for a minute from whoever asks for any free one, as Ray's processes do.

    A connection that the server's side closes first lingers in TIME_WAIT. The kernel then gives the
    port only to a server that names it.
    """
    with socket.create_server((LOOPBACK, port)) as server:
        address = server.getsockname()
        with socket.create_connection(address):
            server.accept()[0].close()
    return int(address[1])

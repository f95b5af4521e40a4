"""CUDA's compatibility libraries, which let the image's CUDA run on an older host driver."""

import re
from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

_VERSION = re.compile(r"\d+(\.\d+)+")


def compat_environment(
    environ: Mapping[str, str],
    libraries: Path = Path("/usr/local/cuda/compat"),
    driver: Path = Path("/proc/driver/nvidia"),
) -> dict[str, str]:
    """The variables to set before CUDA loads, which are none unless the host's driver is older.

    The container toolkit no longer mounts these libraries itself. Ahead of a newer driver they
    stop CUDA from starting, and so they do on a GeForce card.
    """
    library, report = libraries / "libcuda.so.1", driver / "version"
    if not (library.exists() and report.exists()):
        return {}
    if any("GeForce" in gpu.read_text() for gpu in driver.glob("gpus/*/information")):
        return {}
    ours, hosts = _VERSION.search(library.resolve().name), _VERSION.search(report.read_text())
    if not (ours and hosts and Version(hosts[0]) < Version(ours[0])):
        return {}
    folders = (str(libraries), environ.get("LD_LIBRARY_PATH"))
    return {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}

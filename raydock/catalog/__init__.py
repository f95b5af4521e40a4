"""What each x86-64 instance type has, and which zones offer it. generate.py writes the data."""

import csv
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from importlib.resources import files

from raydock_runtime.codes import Code
from raydock_runtime.findings import RaydockError
from raydock_runtime.package.fit import Resources

SAGEMAKER_PREFIX = "ml."
MIB = 2**20


@dataclass(frozen=True)
class Instance:
    name: str
    cpus: int
    memory_bytes: int
    # NVIDIA's alone, since the images drive no other accelerator.
    gpus: int
    accelerator_type: str | None
    gpu_memory_bytes: int
    burstable: bool
    local_disk: bool
    # How many local NVMe disks, and the size of each.
    nvme_disks: int = 0
    nvme_gb: int = 0

    def resources(self) -> Resources:
        return Resources(self.name, self.cpus, self.gpus, self.memory_bytes, self.accelerator_type)


def instance(type_name: str) -> Instance:
    """The facts of an EC2 type, or with the ml. prefix of a type that SageMaker hosts on."""
    sagemaker = type_name.startswith(SAGEMAKER_PREFIX)
    known = _by_name(sagemaker)
    if type_name in known:
        return known[type_name]
    nearest = get_close_matches(type_name.lower(), known, n=1)
    raise RaydockError(
        f"{type_name} is not an x86-64 instance type of {'SageMaker' if sagemaker else 'EC2'}",
        f"Did you mean {nearest[0]}?" if nearest else "Name one such as g5.xlarge or ml.g5.xlarge.",
        code=Code.UNKNOWN_INSTANCE_TYPE,
    )


def instances(*, sagemaker: bool = False) -> list[Instance]:
    """Every type of EC2 or of SageMaker, smallest first."""
    return sorted(_by_name(sagemaker).values(), key=lambda i: (i.gpus, i.cpus, i.memory_bytes))


def zones(region: str, type_name: str | None = None) -> list[str]:
    """The IDs of a region's zones, or of those that offer an EC2 type. Empty where unknown."""
    names = {type_name, type_name.partition(".")[0]} if type_name else None
    return sorted(
        {
            zone
            for row in _table("offerings.csv")
            if row["region"] == region and (names is None or names & set(row["types"].split()))
            for zone in row["zones"].split()
        }
    )


@cache
def _by_name(sagemaker: bool) -> dict[str, Instance]:
    prefix = SAGEMAKER_PREFIX if sagemaker else ""
    return {
        prefix + row["name"]: Instance(
            name=prefix + row["name"],
            cpus=int(row["cpus"]),
            memory_bytes=int(row["memory_mib"]) * MIB,
            gpus=int(row["gpus"]),
            accelerator_type=row["gpu"] or None,
            gpu_memory_bytes=int(row["gpu_memory_mib"]) * MIB,
            burstable=row["burstable"] == "1",
            local_disk=row["local_disk"] == "1",
            nvme_disks=int(row["nvme_disks"]),
            nvme_gb=int(row["nvme_gb"]),
        )
        for row in _table("instances.csv")
        if row["sagemaker"] == "1" or not sagemaker
    }


@cache
def _table(file_name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((files(__name__) / file_name).read_text("utf-8").splitlines()))

"""Rewrites the catalog from the data that moto and botocore ship.

Upgrade both, then run `python -m raydock.catalog.generate`.
"""

import csv
import gzip
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import botocore.session

Row = dict[str, object]
# Where Ray's name for a GPU differs from EC2's.
RAY_NAMES = {"RTX PRO Server 6000": "RTX-PRO-6000"}


def tables() -> dict[str, str]:
    """The text of each of the catalog's files."""
    resources = Path(str(distribution("moto").locate_file("moto/ec2/resources")))
    types = {
        name: facts
        for name, facts in sorted(_read(resources / "instance_types.json.gz").items())
        if "x86_64" in facts["ProcessorInfo"]["SupportedArchitectures"]
    }
    regions = sorted((resources / "instance_type_offerings/availability-zone-id").glob("*.gz"))
    return {
        "instances.csv": _as_csv(_instance_rows(types)),
        "offerings.csv": _as_csv(row for path in regions for row in _offering_rows(path, types)),
    }


def _instance_rows(types: dict[str, Any]) -> Iterator[Row]:
    sagemaker = botocore.session.get_session().get_service_model("sagemaker")
    hosted = sagemaker.shape_for("ProductionVariantInstanceType").enum
    for name, facts in types.items():
        cards = facts.get("GpuInfo", {}).get("Gpus", [])
        gpu = next((card for card in cards if card["Manufacturer"] == "NVIDIA"), None)
        storage = facts.get("InstanceStorageInfo", {})
        nvme = storage["Disks"][0] if storage.get("NvmeSupport") == "required" else {}
        yield {
            "name": name,
            "cpus": facts["VCpuInfo"]["DefaultVCpus"],
            "memory_mib": facts["MemoryInfo"]["SizeInMiB"],
            "gpus": gpu["LogicalGpuCount"] if gpu else 0,
            "gpu": RAY_NAMES.get(gpu["Name"], gpu["Name"].replace(" ", "-")) if gpu else "",
            "gpu_memory_mib": gpu["MemoryInfo"]["SizeInMiB"] if gpu else 0,
            "burstable": int(facts["BurstablePerformanceSupported"]),
            "local_disk": int(facts["InstanceStorageSupported"]),
            "nvme_disks": nvme.get("Count", 0),
            "nvme_gb": nvme.get("SizeInGB", 0),
            "sagemaker": int(f"ml.{name}" in hosted),
        }


def _offering_rows(path: Path, types: Iterable[str]) -> Iterator[Row]:
    """One row for each set of zones. A family stands for its types where they all agree."""
    zones = defaultdict(set)
    for offering in _read(path):
        zones[offering["InstanceType"]].add(offering["Location"])
    families: dict[str, dict[str, str]] = defaultdict(dict)
    for name in types:
        families[name.partition(".")[0]][name] = " ".join(sorted(zones[name]))
    offered = defaultdict(list)
    for family, members in families.items():
        agreed = len(set(members.values())) == 1
        for name, where in ({family: min(members.values())} if agreed else members).items():
            offered[where].append(name)
    for where in sorted(filter(None, offered)):
        yield {"region": path.name.split(".")[0], "zones": where, "types": " ".join(offered[where])}


def _read(path: Path) -> Any:
    return json.loads(gzip.decompress(path.read_bytes()))


def _as_csv(rows: Iterable[Row]) -> str:
    first, *rest = rows
    text = io.StringIO()
    writer = csv.DictWriter(text, list(first), lineterminator="\n")
    writer.writeheader()
    writer.writerows([first, *rest])
    return text.getvalue()


if __name__ == "__main__":
    for file_name, table in tables().items():
        Path(__file__).with_name(file_name).write_text(table)

"""The `weights` key, and the disks and timeouts that follow from the weights' size."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from raydock import catalog
from raydock.environment.fields import S3_URI, SecretId, Section, matching

# SageMaker fetches one prefix, into the package's folder. With its hyphen, this is no module.
ENDPOINT_FOLDER = "raydock-weights"
HOST_PATH = "/opt/ml/weights"
GB = 10**9
# At 100 MB/s, which is under what a default EBS volume writes and reads.
SECONDS_PER_GB = 10
LONGEST_TIMEOUT = 3600
# SageMaker's default volume, and its largest.
ENDPOINT_VOLUME_GB, LARGEST_ENDPOINT_VOLUME_GB = 30, 512
# Of a local disk, for its file system and the compile cache.
LOCAL_DISK_RESERVE_GB = 20

_REPOSITORY = r"\w[\w.-]*(?:/\w[\w.-]*)?"


def _check_source(source: str) -> str:
    if source.startswith("s3://"):
        if not re.fullmatch(S3_URI, source):
            raise ValueError(f"{source!r} is not an s3://bucket/folder/ URI without any of *?${{}}")
        if not source.endswith("/"):
            raise ValueError(f"{source} must name a folder; end it with /")
        return source
    spelt = re.sub(r"^(hf://|https://huggingface\.co/)", "", source)
    found = re.fullmatch(rf"({_REPOSITORY})(?:(?:@|/tree/|/commit/)([\w./-]*))?", spelt, re.ASCII)
    if not found:
        raise ValueError(f"{source!r} is neither hf://org/name@COMMIT nor s3://bucket/folder/")
    repository, revision = found[1], found[2] or "main"
    if not re.fullmatch(r"[0-9a-fA-F]{40}", revision):
        raise ValueError(
            f"{source} is not pinned; write hf://{repository}@COMMIT, with the 40 digits that "
            f"https://huggingface.co/api/models/{repository}/revision/{revision} gives as sha"
        )
    return f"hf://{repository}@{revision.lower()}"


Pattern = Annotated[str, matching(r"[\w.*?/\[\]+= -]+", "a pattern such as onnx/*.onnx")]


class Weights(Section):
    """One folder of weights."""

    source: Annotated[str, AfterValidator(_check_source)] = Field(
        description="`hf://org/name@COMMIT`, or an `s3://bucket/folder/`."
    )
    size_gb: float | None = Field(
        None,
        gt=0,
        le=10_000,
        description="Its size, which disks and timeouts follow. By default, the most that the "
        "instance could load.",
    )
    files: tuple[Pattern, ...] = Field(
        (),
        max_length=20,
        description="Patterns of the Hub's files to take. By default, all but duplicate formats.",
    )
    token: SecretId | None = Field(
        None,
        description="The secret with a Hub token that only staging gets. By default, `HF_TOKEN` "
        "under `secrets`.",
    )

    @model_validator(mode="after")
    def _keep_the_hubs_keys_to_the_hub(self) -> Self:
        if not self.on_hub and (self.files or self.token):
            raise ValueError("`files` and `token` are for hf:// alone; an S3 folder is taken whole")
        return self

    @property
    def on_hub(self) -> bool:
        return self.source.startswith("hf://")


def _as_section(value: object) -> object:
    return {"source": _check_source(value)} if isinstance(value, str) else value


EntryName = Annotated[
    str, matching(r"[A-Za-z0-9][\w-]{0,63}", "a folder's name: up to 64 letters, digits, _ and -")
]
Entry = Annotated[Weights, BeforeValidator(_as_section, json_schema_input_type=str | Weights)]
Entries = Annotated[dict[EntryName, Entry], Field(max_length=10)]


@dataclass(frozen=True)
class Room:
    """What weights of `size_gb` need of an instance."""

    size_gb: int
    instance: catalog.Instance
    # AWS's GPU AMI and SageMaker join the local disks. On another AMI, a host mounts one.
    joined_disks: bool

    @classmethod
    def of(cls, entries: Mapping[str, Weights], type_name: str, *, own_ami: bool) -> Self:
        """Synthesis cannot ask for a size, but weights must fit the memory that they load into."""
        instance = catalog.instance(type_name)
        # Weights in float32 load onto a GPU at half their size.
        loadable = 2 * instance.gpus * instance.gpu_memory_bytes or instance.memory_bytes
        sizes = [entry.size_gb for entry in entries.values()]
        size = sum(filter(None, sizes)) + (loadable / GB if None in sizes else 0)
        joined = type_name.startswith(catalog.SAGEMAKER_PREFIX) or (instance.gpus and not own_ami)
        return cls(math.ceil(size), instance, bool(joined))

    @property
    def seconds(self) -> int:
        """To fetch the weights, and again to load them."""
        return SECONDS_PER_GB * self.size_gb

    @property
    def local_gb(self) -> int:
        """How much of them the local NVMe holds."""
        disks = self.instance.nvme_disks if self.joined_disks else 1
        return max(0, disks * self.instance.nvme_gb - LOCAL_DISK_RESERVE_GB)

    @property
    def on_nvme(self) -> bool:
        return 0 < self.size_gb <= self.local_gb

    @property
    def root_disk_gb(self) -> int:
        """How much of a host's root volume they take."""
        return 0 if self.on_nvme else self.size_gb

    @property
    def root_throughput(self) -> int | None:
        """MiB/s that read them in two minutes, where that is over gp3's free 125.

        750 is the most that gp3 gives with its free IOPS.
        """
        wanted = min(self.root_disk_gb * 1000 // 120, 750)
        return wanted if wanted > 125 else None

    @property
    def endpoint_volume_gb(self) -> int | None:
        """None for a type with a local disk, which refuses a volume."""
        if self.instance.local_disk or not self.size_gb:
            return None
        return min(ENDPOINT_VOLUME_GB + self.size_gb, LARGEST_ENDPOINT_VOLUME_GB)

    def defaults(self, usual: Mapping[str, int]) -> dict[str, int]:
        """The keys whose default grows with the weights, given their `usual` defaults."""
        return {
            key: value + self.root_disk_gb
            if key == "disk_gb"
            else min(value + self.seconds, LONGEST_TIMEOUT)
            for key, value in usual.items()
        }

"""Where a model will run, and where else it could."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from raydock import catalog
from raydock.catalog.gpus import gpu_of
from raydock_runtime.llm.sizing.remedies import Machine


@dataclass(frozen=True)
class Site:
    """A service's or a job's entry in an environment, as far as sizing needs it."""

    name: str
    region: str
    # The types to size against: none where there is no GPU, or it is not used.
    instances: tuple[catalog.Instance, ...]
    variables: Mapping[str, str] = field(default_factory=dict)
    # The source of each entry of `weights`.
    weights: Mapping[str, str] = field(default_factory=dict)
    nodes: int = 1
    # In another image, vLLM may be a release with other rules.
    own_image: bool = True


def gpu_share(asked: float, engines: int) -> float:
    """What each of `engines` may take of a GPU, given the fraction that it reserves."""
    return min(1, max(asked, 1 / max(1, engines)))


def known_types(names: Iterable[str]) -> tuple[catalog.Instance, ...]:
    """Other checks report a type that does not exist, or that has no GPU."""
    every = {each.name: each for s in (False, True) for each in catalog.instances(sagemaker=s)}
    return tuple(every[name] for name in names if name in every and every[name].gpus)


def machines(like: catalog.Instance | None = None, region: str | None = None) -> list[Machine]:
    """The GPU types of the same target, least GPU memory first, and the same GPU first in a tie."""
    sagemaker = like is not None and like.name.startswith(catalog.SAGEMAKER_PREFIX)
    zones_known = region and catalog.zones(region)
    found = [
        Machine(each.name, gpu, each.gpus)
        for each in catalog.instances(sagemaker=sagemaker)
        if (gpu := gpu_of(each)) and not each.name.endswith(".metal")
        if not (region and zones_known)
        or catalog.zones(region, each.name.removeprefix(catalog.SAGEMAKER_PREFIX))
    ]
    own = like and like.accelerator_type
    return sorted(found, key=lambda m: (m.gpus * m.gpu.memory_bytes, m.gpu.name != own))

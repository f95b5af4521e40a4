"""What would make a model fit. Each remedy is tried with the arithmetic that refused the model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from raydock_runtime.llm.settings import LONGEST_THAT_FITS
from raydock_runtime.llm.sizing.conflicts import gpu_conflicts
from raydock_runtime.llm.sizing.memory import SHORTEST_CONTEXT, Gpu, Sizing

_FP8 = {"quantization": "fp8_per_tensor"}
_FP8_CACHE = {"kv_cache_dtype": "fp8"}
# Below this, only some of vLLM's attention kernels take an fp8 cache.
_FP8_CACHE_CAPABILITY = 8.9
# Four bits, and a scale and a zero point for each group.
_FOUR_BIT_BYTES = 4.25 / 8


@dataclass(frozen=True)
class Machine:
    name: str
    gpu: Gpu
    gpus: int


@dataclass(frozen=True)
class Remedy:
    # Values for engine_kwargs.
    changes: dict[str, Any] = field(default_factory=dict)
    four_bit: bool = False
    machine: Machine | None = None

    def applied_to(self, sizing: Sizing) -> Sizing:
        sizing = replace(sizing, options=sizing.options.changed(**self.changes))
        if self.four_bit:
            weights = sizing.weights
            packed = int((weights.floats - weights.embedding_floats) * _FOUR_BIT_BYTES)
            packed += weights.packed_bytes
            weights = replace(weights, floats=weights.embedding_floats, packed_bytes=packed)
            sizing = replace(
                sizing, weights=weights, shape=replace(sizing.shape, quantization="awq")
            )
        return replace(sizing, gpu=self.machine.gpu) if self.machine else sizing

    def __str__(self) -> str:
        settings = " and ".join(
            f"{key}: {'auto' if value == LONGEST_THAT_FITS else value}"
            for key, value in self.changes.items()
        )
        other = "a 4-bit (AWQ or GPTQ) checkpoint" if self.four_bit else None
        machine = self.machine.name if self.machine else None
        return " with ".join(filter(None, (machine, other, settings)))


def remedies(
    sizing: Sizing, gpus: int, *, gpu_share: float = 1, shortest: int = SHORTEST_CONTEXT
) -> list[Remedy]:
    """At most one of each kind, on the same machine. Each fits with room to spare."""
    kinds = (
        _shorter(sizing, shortest),
        _more_of_the_gpu(sizing, gpu_share),
        _quantized(sizing, shortest),
        (Remedy(split) for split in _splits(sizing, gpus if gpu_share == 1 else 0)),
    )
    found = (next((r for r in kind if fits(r.applied_to(sizing))), None) for kind in kinds)
    return [remedy for remedy in found if remedy]


def first_machine(sizing: Sizing, machines: Iterable[Machine]) -> Remedy | None:
    """The first that fits the model as it is, or failing that with a shorter context or fp8."""
    machines = list(machines)
    shorter: dict[str, Any] = {"max_model_len": LONGEST_THAT_FITS}
    for concession in ({}, shorter, *([shorter | _FP8] if _is_plain(sizing) else [])):
        for machine in machines:
            for split in ({}, *_splits(sizing, machine.gpus)):
                remedy = Remedy({**split, **concession}, machine=machine)
                tried = remedy.applied_to(sizing)
                if tried.options.gpus <= machine.gpus and fits(tried):
                    return remedy
    return None


def fits(sizing: Sizing) -> bool:
    shape, options, gpu = sizing.shape, sizing.options, sizing.gpu
    return (
        sizing.verdict == "fits"
        and shape.splits_over(options.tensor_parallel_size)
        and not any(gpu_conflicts(options, shape, gpu.name, gpu.capability))
    )


def _shorter(sizing: Sizing, shortest: int, first: Remedy | None = None) -> Iterator[Remedy]:
    first = first or Remedy()
    tried = first.applied_to(sizing)
    length = tried.longest(reserve=tried.doubt_bytes) // 1024 * 1024
    if shortest <= length < sizing.needed_length:
        yield replace(first, changes=first.changes | {"max_model_len": length})


def _more_of_the_gpu(sizing: Sizing, gpu_share: float) -> Iterator[Remedy]:
    if (sizing.options.gpu_memory_utilization or 1) < gpu_share:
        yield Remedy({"gpu_memory_utilization": int(gpu_share * 100) / 100})


def _quantized(sizing: Sizing, shortest: int) -> Iterator[Remedy]:
    """The least loss of quality comes first."""
    plain = _is_plain(sizing)
    ways = [Remedy(_FP8)] if plain else []
    if sizing.gpu.capability >= _FP8_CACHE_CAPABILITY and sizing.options.kv_cache_dtype == "auto":
        ways = [Remedy(_FP8_CACHE), *ways, *(Remedy(way.changes | _FP8_CACHE) for way in ways)]
    ways += [Remedy(four_bit=True)] if plain else []
    yield from ways
    if not any(_shorter(sizing, shortest)):
        for way in ways:
            yield from _shorter(sizing, shortest, way)


def _is_plain(sizing: Sizing) -> bool:
    return not (sizing.shape.quantization or sizing.options.quantization)


def _splits(sizing: Sizing, gpus: int) -> Iterator[dict[str, int]]:
    """Over 1, 2, 4 or more GPUs, with pipeline stages only where the heads do not divide."""
    shape, options = sizing.shape, sizing.options
    sizes = [2**power for power in range(gpus.bit_length())]
    for size in sizes:
        tensor = max(each for each in sizes if each <= size and shape.splits_over(each))
        split = {"tensor_parallel_size": tensor, "pipeline_parallel_size": size // tensor}
        if size // tensor <= shape.layers:
            yield {key: value for key, value in split.items() if value != getattr(options, key)}

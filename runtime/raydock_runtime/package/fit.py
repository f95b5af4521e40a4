"""Do these replicas fit this machine? Ray waits forever for one that does not."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding
from raydock_runtime.package.demand import Demand

GIB = 2**30
# Ray counts resources in ten-thousandths, rounding down, so three thirds fit in one.
_GRAIN = 10_000


@dataclass(frozen=True)
class Resources:
    """One machine. `None` means not known."""

    name: str
    cpus: float
    gpus: int
    memory_bytes: int | None = None
    accelerator_type: str | None = None


def check_fit(
    demands: Iterable[Demand],
    resources: Resources,
    *,
    cpu_only: bool = False,
    alternatives: Iterable[Resources] = (),
) -> list[Finding]:
    """Errors for replicas that cannot start, and warnings for those that cannot be added later.

    The remedy names the first of `alternatives` that has room.
    """
    wanted = [
        replace(demand, gpu_shares=(), accelerator_type=None) if cpu_only else demand
        for demand in demands
    ]
    errors = _errors(wanted, resources)
    if not errors:
        return [*_growth_warnings(wanted, resources), *_custom_resource_warnings(wanted, resources)]
    roomier = next((other for other in alternatives if not _errors(wanted, other)), None)
    if roomier is None:
        return errors
    return [replace(error, remedy=f"{error.remedy} It fits {roomier.name}.") for error in errors]


def _errors(demands: Sequence[Demand], resources: Resources) -> list[Finding]:
    starting = [demand for demand in demands if demand.replicas]
    # Ray starts without a deployment that scales from zero, whose requests then wait forever.
    from_zero = [replace(demand, replicas=1) for demand in demands if not demand.replicas]
    return [
        *_shortages(starting, resources),
        *(replace(f, tolerated=True) for one in from_zero for f in _shortages([one], resources)),
    ]


def _shortages(demands: Sequence[Demand], resources: Resources) -> Iterator[Finding]:
    shortage = partial(_shortage, demands, resources)
    gpus = _gpus_needed(demands)
    if gpus > resources.gpus:
        need, remedy = _plural(gpus, "GPU"), _gpu_remedy(demands, resources.gpus)
        yield shortage(Code.TOO_FEW_GPUS, lambda d: d.gpus, need, resources.gpus, remedy)

    cpus = sum(demand.replicas * _grains(demand.cpus) for demand in demands) / _GRAIN
    if cpus > resources.cpus:
        need = _plural(cpus, "CPU")
        remedy = "Lower num_cpus (1 unless set; fractions are allowed), or use fewer replicas."
        yield shortage(Code.TOO_FEW_CPUS, lambda d: d.cpus, need, resources.cpus, remedy)

    memory = sum(demand.replicas * demand.memory_bytes for demand in demands)
    if resources.memory_bytes is not None and memory > resources.memory_bytes:
        need, supply = f"{memory / GIB:g} GiB of memory", resources.memory_bytes / GIB
        remedy = "Lower memory (in bytes, for each replica), or use fewer replicas."
        yield shortage(Code.TOO_LITTLE_MEMORY, lambda d: d.memory_bytes / GIB, need, supply, remedy)

    for demand in demands:
        for code, fault, remedy in _placement_faults(demand, resources):
            message = f"{demand.name} {fault}"
            yield Finding("error", message, remedy, demand.path, demand.line, code=code)


def _shortage(
    demands: Sequence[Demand],
    resources: Resources,
    code: Code,
    each: Callable[[Demand], float],
    need: str,
    supply: float,
    remedy: str,
) -> Finding:
    askers = sorted(filter(each, demands), key=lambda demand: -demand.replicas * each(demand))
    sums = [f"{_plural(demand.replicas, 'replica')} x {each(demand):g}" for demand in askers]
    if len(askers) == 1:
        subject = f"{askers[0].name} needs {need} ({sums[0]})"
    else:
        parts = ", ".join(f"{d.name}: {total}" for d, total in zip(askers, sums, strict=True))
        subject = f"the deployments need {need} ({parts})"
    message = f"{subject}; {resources.name} has {supply:g}"
    return Finding("error", message, remedy, askers[0].path, askers[0].line, code=code)


def _gpus_needed(demands: Sequence[Demand]) -> int:
    """The fewest GPUs that could do. A fraction of a GPU cannot straddle two."""
    shares = [(_grains(share), d.replicas) for d in demands for share in d.gpu_shares]
    whole = sum(size * count for size, count in shares if size >= _GRAIN) / _GRAIN
    parts = [(size, count) for size, count in shares if 0 < size < _GRAIN]
    by_volume = sum(size * count for size, count in parts) / _GRAIN
    by_count = (
        sum(count for size, count in parts if size >= least) / (_GRAIN // least)
        for least in {size for size, _ in parts}
    )
    return math.ceil(whole) + math.ceil(max([by_volume, *by_count]))


def _gpu_remedy(demands: Sequence[Demand], gpus: int) -> str:
    if setting := next((d.gpu_setting for d in demands if d.gpu_setting != "num_gpus"), None):
        if gpus:
            return f"Lower {setting} or the replicas, or use a machine with more GPUs."
        return f"Use a machine with a GPU. Locally, vLLM's CPU build and {contract.CPU_ONLY}=1 do."
    if not gpus:
        return (
            "Use a machine with a GPU, or run without one on purpose: cpu_only: true in the "
            f"environment file, or {contract.CPU_ONLY}=1."
        )
    replicas = sum(demand.replicas for demand in demands if demand.gpus)
    if replicas <= gpus:
        return "Lower num_gpus, or use a machine with more GPUs."
    share = _GRAIN // math.ceil(replicas / gpus) / _GRAIN
    return f"Use num_gpus: {share:g} to share a GPU, or fewer replicas."


def _placement_faults(demand: Demand, resources: Resources) -> Iterator[tuple[Code, str, str]]:
    wanted, present = demand.accelerator_type, resources.accelerator_type
    if wanted and wanted != present and (present or not resources.gpus):
        yield (
            Code.WRONG_ACCELERATOR,
            f"needs accelerator_type {wanted}; {resources.name} has {present or 'no GPU'}",
            "Remove accelerator_type, or use a machine that has one.",
        )
    limit = demand.max_replicas_per_node
    if limit and demand.replicas > limit:
        yield (
            Code.NEEDS_MORE_NODES,
            f"needs {math.ceil(demand.replicas / limit)} nodes ({demand.replicas} replicas, "
            f"max_replicas_per_node: {limit}); {resources.name} is one node",
            "Remove max_replicas_per_node, or lower the replicas and add instances.",
        )
    if demand.nodes > 1:
        yield (
            Code.NEEDS_MORE_NODES,
            f"needs {demand.nodes} nodes (STRICT_SPREAD bundles); {resources.name} is one node",
            "Use placement_group_strategy: PACK.",
        )


def _growth_warnings(demands: Sequence[Demand], resources: Resources) -> Iterator[Finding]:
    for demand in demands:
        if demand.max_replicas <= demand.replicas:
            continue
        others = [other for other in demands if other is not demand and other.replicas]
        grown = replace(demand, replicas=demand.max_replicas)
        if shortage := next(_shortages([grown, *others], resources), None):
            yield Finding(
                "warning",
                f"{demand.name} cannot reach max_replicas: {demand.max_replicas}, "
                f"where {shortage.message}",
                "It serves with the replicas that fit. Lower max_replicas to match.",
                demand.path,
                demand.line,
                code=Code.MAX_REPLICAS_TOO_HIGH,
            )


def _custom_resource_warnings(demands: Sequence[Demand], resources: Resources) -> Iterator[Finding]:
    for demand in demands:
        if demand.custom_resources:
            yield Finding(
                "warning",
                f"{demand.name} asks for the custom resource {', '.join(demand.custom_resources)}, "
                f"which Raydock does not declare on {resources.name}",
                "Remove it, or declare it in the variable RAY_OVERRIDE_RESOURCES.",
                demand.path,
                demand.line,
                code=Code.CUSTOM_RESOURCE,
            )


def _grains(amount: float) -> int:
    # Rounding first keeps 0.57, which a float holds as slightly less, at 5,700.
    return int(round(amount * _GRAIN, 6))


def _plural(count: float, noun: str) -> str:
    return f"{count:g} {noun}{'' if count == 1 else 's'}"

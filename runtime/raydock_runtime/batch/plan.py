"""How many replicas a cluster gets, and how many rows each holds at once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from raydock_runtime.batch.spec import JobSpec
from raydock_runtime.codes import Code
from raydock_runtime.documents.document import Document
from raydock_runtime.findings import Finding
from raydock_runtime.package.fit import Resources

MAX_UNSAVED_ROWS = 1000
# Fewer rows than this leave a vLLM replica's batch part empty.
ROWS_TO_FILL_A_REPLICA = 250
# A short job is still saved, and shown, in about this many steps for each replica.
_STEPS = 20
_MAX_PARTS_AT_ONCE = 32


@dataclass(frozen=True)
class BatchPlan:
    replicas: int
    # A replica's share of its node.
    cpus: float
    gpus: float
    part_rows: int
    parts_at_once: int


def count_replicas(spec: JobSpec, node: Resources, nodes: int) -> int:
    """Unless the job says, as many as the GPUs hold, or one to a node where none is used."""
    if spec.concurrency:
        return spec.concurrency
    if spec.gpus_per_replica:
        return max(1, _room(spec, node, nodes))
    return nodes * max(1, node.gpus) if spec.engine == "transformers" else nodes


def plan_batch(
    spec: JobSpec, node: Resources, nodes: int, rows: int, *, continuous: bool
) -> BatchPlan:
    replicas = min(count_replicas(spec, node, nodes), math.ceil(rows / spec.batch_size))
    unsaved = spec.max_unsaved_rows or max(MAX_UNSAVED_ROWS, ROWS_TO_FILL_A_REPLICA * replicas)
    window = max(1, unsaved // replicas)
    part_rows, at_once = min(spec.batch_size, window), 1
    if continuous:
        # With two parts at least, one keeps the engine busy while the other's last rows finish.
        wanted = max(spec.batch_size, rows // (replicas * _STEPS), window // _MAX_PARTS_AT_ONCE)
        part_rows = max(1, min(wanted, window // 2))
        at_once = window // part_rows
    on_a_node = math.ceil(replicas / nodes)
    cpus, gpus = (_share(amount / on_a_node) for amount in (node.cpus, node.gpus))
    if node.gpus and gpus < 1:
        gpus = _share(1 / math.ceil(on_a_node / node.gpus))
    return BatchPlan(replicas, cpus, gpus, part_rows, at_once)


def check_hardware(
    spec: JobSpec, document: Document, node: Resources, nodes: int
) -> Iterator[Finding]:
    """Ray waits forever for a replica that cannot be placed."""
    wanted, present = spec.accelerator_type, node.accelerator_type
    if wanted and wanted != present and (present or not node.gpus):
        message = (
            f"the job asks for accelerator_type {wanted}; {node.name} has {present or 'no GPU'}"
        )
        remedy = "Remove accelerator_type, or use a machine that has one."
        yield document.finding(Code.WRONG_ACCELERATOR, ["accelerator_type"], message, remedy)
    if not (each := spec.gpus_per_replica):
        return
    replicas, room = count_replicas(spec, node, nodes), _room(spec, node, nodes)
    machines = node.name if nodes == 1 else f"{nodes} x {node.name}"
    sums = (
        f"{replicas * each:g} GPU{'s' * (replicas * each != 1)} ({replicas} x {each:g} a replica)"
    )
    if not node.gpus:
        remedy = "Use a machine with a GPU, or the transformers engine, which runs on a CPU."
        message = f"vLLM needs {sums}; {machines} has none"
        yield document.finding(Code.TOO_FEW_GPUS, ["engine"], message, remedy)
    elif replicas > room:
        yield document.finding(
            Code.TOO_FEW_GPUS,
            ["concurrency" if room else "engine_kwargs"],
            f"the job needs {sums}; {machines} has {nodes * node.gpus}",
            "Lower concurrency or tensor_parallel_size, or use more nodes or a larger type.",
        )
    elif replicas < room:
        yield document.finding(
            Code.UNUSED_GPU,
            ["concurrency"],
            f"the job uses {sums}; {machines} has {nodes * node.gpus}",
            "Remove concurrency to use them all.",
            severity="warning",
        )


def _room(spec: JobSpec, node: Resources, nodes: int) -> int:
    """Ray spreads a replica of several GPUs over nodes, but a fraction stays on one GPU."""
    each, gpus = spec.gpus_per_replica, nodes * node.gpus
    return int(gpus // each) if each >= 1 else gpus * int(1 / each)


def _share(amount: float) -> float:
    """Ray takes whole numbers, or a fraction below one."""
    return math.floor(amount) or math.floor(amount * 10_000) / 10_000

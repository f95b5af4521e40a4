"""Whether this machine can run vLLM: the right build of it, and enough shared memory."""

import shutil
from collections.abc import Iterable
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path

from raydock_runtime import contract
from raydock_runtime.findings import Finding

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MIB = 2**20
SHARED_MEMORY = Path("/dev/shm")
# vLLM's queue to an engine's workers, and each worker's queue back.
_TO_WORKERS, _FROM_EACH = 160 * MIB, 240 * MIB
# An allowance for NCCL and vLLM's smaller queues, between workers.
_BETWEEN_EACH = 64 * MIB
TRY_ON_A_CPU = (
    "To try it on a CPU, install vLLM's CPU build (docs/llm.md), and put a small model in its "
    f"place: {contract.LLM_MODEL}={SMALL_MODEL}."
)


def has_cpu_build() -> bool:
    return any("cpu" in name + version(name) for name in packages_distributions().get("vllm", ()))


def why_vllm_cannot_run(gpus: int) -> Finding | None:
    if not find_spec("vllm"):
        on_a_gpu = "Run `pip install 'ray[llm]'`, or use the LLM image: --docker."
        message = "this package needs vLLM, which is not installed"
        if not gpus:
            message += ", and no GPU is in use here"
        return Finding("error", message, on_a_gpu if gpus else TRY_ON_A_CPU)
    if not gpus and not has_cpu_build():
        return Finding("error", "this build of vLLM needs a GPU, and none is in use", TRY_ON_A_CPU)
    return None


def shared_memory_for(engines: Iterable[int]) -> int:
    """The bytes of /dev/shm for engines that each have this many worker processes."""
    return sum(
        _TO_WORKERS + workers * (_FROM_EACH + _BETWEEN_EACH * (workers > 1))
        for workers in engines
        if workers
    )


def shared_memory_shortage(needed: int) -> Finding | None:
    """vLLM finds this only once it has started, and then only for one queue at a time."""
    folder = SHARED_MEMORY
    if not folder.is_dir() or (free := shutil.disk_usage(folder).free) >= needed:
        return None
    return Finding(
        "error",
        f"vLLM's workers need {needed // MIB} MiB of {folder}, which has {free // MIB} MiB free",
        f"Start the container with --shm-size={needed // MIB}m or more. Where that cannot be set, "
        f"as on SageMaker, use {contract.LLM_FILE} with one GPU to a replica, which needs none.",
    )

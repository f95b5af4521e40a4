"""What EC2 does not say of a GPU: its compute capability, and the memory that CUDA sees."""

from raydock.catalog import MIB, Instance
from raydock_runtime.llm.sizing.memory import GIB, Gpu

CAPABILITIES = {
    "V100": 7.0,
    "T4": 7.5,
    "A100": 8.0,
    "A10G": 8.6,
    "L4": 8.9,
    "L40S": 8.9,
    "H100": 9.0,
    "H200": 9.0,
    "B200": 10.0,
    "B300": 10.3,
    "RTX-PRO-4500": 12.0,
    "RTX-PRO-6000": 12.0,
}
# By EC2's MiB, the total that PyTorch prints in users' out-of-memory errors. Error correction and
# the driver take the difference.
_GIB_SEEN = {
    ("T4", 16384): 14.6,
    ("A10G", 22888): 22.0,
    ("L4", 22888): 22.0,
    ("L40S", 45776): 44.3,
    ("A100", 40960): 39.4,
    ("A100", 81920): 79.2,
    ("H100", 81920): 79.2,
    ("RTX-PRO-6000", 98304): 94.9,
    ("H200", 144384): 139.7,
    ("B200", 183359): 178.3,
    ("B300", 275040): 267.6,
}


def gpu_of(instance: Instance) -> Gpu | None:
    """None where it has no GPU, or one whose usable memory is not known."""
    name = instance.accelerator_type or ""
    seen = _GIB_SEEN.get((name, instance.gpu_memory_bytes // MIB))
    return Gpu(name, CAPABILITIES[name], int(seen * GIB)) if seen else None

"""What users of vLLM reported. `python -m tests.runtime.llm.sizing.reported` compares the figures.

A #number is an issue of vllm-project/vllm. Where a report gives no size for the weights, it is
worked out from the number of parameters.
"""

from dataclasses import dataclass

from raydock_runtime.llm.sizing.checkpoint import Checkpoint, Weights
from raydock_runtime.llm.sizing.memory import GIB, Gpu, Sizing
from raydock_runtime.llm.sizing.options import EngineOptions
from raydock_runtime.llm.sizing.shape import shape_of
from tests.models import LLAMA_8B, config

H100 = Gpu("H100", 9.0, int(79.22 * GIB))
T4 = Gpu("T4", 7.5, int(14.6 * GIB))


def sixteen_bit(size):
    return Weights(int(size), int(size / 2), int(size / 16))


def eight_bit(size):
    return Weights(int(size), packed_bytes=int(size))


def sized(config, weights, gpu, **engine_kwargs):
    options = EngineOptions.model_validate(engine_kwargs)
    return Sizing(
        shape_of(Checkpoint(config, weights), options.hf_overrides), weights, options, gpu
    )


def on(gib, config, weights, gpus=1, fraction=0.9, **engine_kwargs):
    gpu = Gpu("reported", 8.0, int(gib * GIB))
    engine_kwargs |= {"tensor_parallel_size": gpus, "gpu_memory_utilization": fraction}
    return sized(config, weights, gpu, **engine_kwargs)


@dataclass(frozen=True)
class Report:
    sizing: Sizing
    fitted: bool
    cache_gib: float | None = None


_8B = sixteen_bit(14.96 * GIB)
_MLA = config(36, 32, 32, 1_048_576, kv_lora_rank=256, qk_rope_head_dim=64)

REPORTS = {
    # #10511
    "Llama-3-8B, 80 GB": Report(on(79.22, config(32, 32, 8, 8192), _8B), True, 53.29),
    # #10517
    "Llama-3.1-8B, RTX 3090": Report(on(23.58, LLAMA_8B, _8B, max_model_len=20_000), True, 3.81),
    # troubleshooting-tips.md of oracle-samples/oci-data-science-ai-samples
    "Llama-3.1-8B, A10": Report(on(22.0, LLAMA_8B, _8B), False, 4.60),
    # #13061: 81,536 tokens
    "R1-Distill-Qwen-14B, 2 x RTX 4090": Report(
        on(23.6, config(48, 40, 8, 131_072), sixteen_bit(2 * 13.95 * GIB), 2, 0.98), False, 7.46
    ),
    # #6746: 79,392 tokens
    "Llama-3.1-405B-FP8, 8 x H100": Report(
        on(79.22, config(126, 128, 8, 131_072), eight_bit(8 * 57.75 * GIB), 8), False, 4.77
    ),
    # #21348
    "Qwen3-235B-A22B-FP8, 4 x H100": Report(
        on(79.22, config(94, 64, 4, 40_960), eight_bit(236e9), 4), True, 8.11
    ),
    # kaito-project/kaito#2132. That project starts vLLM with 0.84.
    "Mistral-Small-4-119B, 2 x H100 NVL": Report(
        on(93.1, _MLA, eight_bit(120e9), 2, 0.84), False, 17.39
    ),
    # #2363
    "Mixtral-8x7B, 40 GB": Report(on(39.39, config(32, 32, 8, 32_768), sixteen_bit(93.4e9)), False),
    # datawhalechina/self-llm#162
    "GLM-4-9B, T4": Report(
        sized(config(40, 32, 2, 131_072), sixteen_bit(18.8e9), T4, max_model_len=-1), False
    ),
}

if __name__ == "__main__":
    for name, report in REPORTS.items():
        estimate = f"{report.sizing.cache_bytes / GIB:.2f}"
        print(f"{name}: {report.sizing.verdict}; cache {estimate} GiB, reported {report.cache_gib}")

"""Settings that vLLM refuses for a model or a GPU, however much memory there is."""

from collections.abc import Iterator
from dataclasses import dataclass

from raydock_runtime.codes import Code
from raydock_runtime.llm.sizing.memory import BFLOAT16_CAPABILITY, NO_FLOAT16
from raydock_runtime.llm.sizing.options import EngineOptions
from raydock_runtime.llm.sizing.shape import Shape

# CUDA 13, which vLLM is built with, dropped every older GPU.
_OLDEST_CAPABILITY = 7.5
_QUANTIZATION_NEEDS_AMPERE = ("mxfp4", "gpt_oss_mxfp4", "fbgemm_fp8", "experts_int8")
_NEWER_GPU = "a newer GPU, such as that of g5 or g6"


@dataclass(frozen=True)
class Conflict:
    code: Code
    # The key of engine_kwargs that it is about, if any.
    key: str | None
    message: str
    remedy: str


def gpu_conflicts(
    options: EngineOptions, shape: Shape | None, gpu: str, capability: float
) -> Iterator[Conflict]:
    def too_old(key: str | None, what: str, needed: float, remedy: str) -> Conflict:
        message = f"{what} needs compute capability {needed}; the {gpu} has {capability}"
        return Conflict(Code.GPU_TOO_OLD, key, message, remedy)

    if capability < _OLDEST_CAPABILITY:
        yield too_old(None, "vLLM", _OLDEST_CAPABILITY, f"Use {_NEWER_GPU}.")
        return
    if capability >= BFLOAT16_CAPABILITY:
        return
    if options.dtype == "bfloat16":
        instead = "float32" if shape and shape.model_type in NO_FLOAT16 else "float16"
        remedy = f"Use dtype: {instead}, or {_NEWER_GPU}."
        yield too_old("dtype", "bfloat16", BFLOAT16_CAPABILITY, remedy)
    cache = options.kv_cache_dtype
    if cache in ("bfloat16", "fp8", "fp8_e4m3", "fp8_e5m2"):
        remedy = f"Remove kv_cache_dtype, or use {_NEWER_GPU}."
        yield too_old("kv_cache_dtype", f"a KV cache in {cache}", BFLOAT16_CAPABILITY, remedy)
    method = (shape and shape.quantization) or options.quantization
    if method in _QUANTIZATION_NEEDS_AMPERE:
        remedy = f"Use an AWQ or GPTQ checkpoint, or {_NEWER_GPU}."
        yield too_old("quantization", f"{method} quantization", BFLOAT16_CAPABILITY, remedy)


def model_conflicts(options: EngineOptions, shape: Shape) -> Iterator[Conflict]:
    tensor = options.tensor_parallel_size
    if not shape.splits_over(tensor):
        message = (
            f"the model's {shape.heads} attention heads and {shape.kv_heads} KV heads "
            f"cannot be divided among {tensor} GPUs"
        )
        yield Conflict(
            Code.HEADS_DO_NOT_DIVIDE, "tensor_parallel_size", message, _dividing(options, shape)
        )
    if options.dtype == "float16" and shape.model_type in NO_FLOAT16:
        message = f"vLLM refuses float16 for {shape.model_type}, which overflows in it"
        yield Conflict(Code.INVALID_VALUE, "dtype", message, "Remove dtype.")
    asked = options.max_model_len
    if asked and shape.context and asked > shape.context:
        message = f"max_model_len is {asked:,}, but the model's context is {shape.context:,} tokens"
        remedy = (
            f"Use {shape.context} or less. To extend the context, as with YaRN, "
            "set max_position_embeddings and rope_parameters under hf_overrides."
        )
        yield Conflict(Code.CONTEXT_TOO_LONG, "max_model_len", message, remedy)


def _dividing(options: EngineOptions, shape: Shape) -> str:
    most = min(options.tensor_parallel_size, shape.heads, 1024)
    tensor = next(size for size in range(most, 0, -1) if shape.splits_over(size))
    remedy = f"Use tensor_parallel_size: {tensor}."
    if options.gpus % tensor == 0 and options.gpus // tensor <= shape.layers:
        stages = options.gpus // tensor
        remedy += f" To span all {options.gpus} GPUs, add pipeline_parallel_size: {stages}."
    return remedy

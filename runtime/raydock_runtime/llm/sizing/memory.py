"""How one GPU's memory is divided between weights, the engine's own needs and the KV cache."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from raydock_runtime.llm.settings import LONGEST_THAT_FITS
from raydock_runtime.llm.sizing.checkpoint import Weights
from raydock_runtime.llm.sizing.options import EngineOptions
from raydock_runtime.llm.sizing.shape import Shape

GIB = 2**30
BFLOAT16_CAPABILITY = 8.0
NO_FLOAT16 = ("gemma2", "gemma3", "gemma3_text", "glm4")
# A context shorter than this serves nobody, so it does not count as fitting.
SHORTEST_CONTEXT = 1024

# vLLM leaves this much free, whatever gpu_memory_utilization says.
_MARGIN = GIB
_BLOCK_TOKENS = 16
_EIGHT_BITS = (
    *("fp8", "fp8_per_tensor", "fp8_per_block", "fp8_per_channel"),
    *("mxfp8", "int8_per_channel_weight_only"),
)
_CACHE_BYTES = {"float16": 2, "bfloat16": 2, "fp8": 1, "fp8_e4m3": 1, "fp8_e5m2": 1}

Verdict = Literal["fits", "tight", "too large"]


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: float
    # What CUDA sees, which is less than the card's advertised memory.
    memory_bytes: int


@dataclass(frozen=True)
class Sizing:
    """Amounts are bytes on one GPU: the fullest, where the engine spans several."""

    shape: Shape
    weights: Weights
    options: EngineOptions
    gpu: Gpu

    @property
    def dtype_bytes(self) -> int:
        """`auto` casts float32 down, unless no 16-bit type suits both the model and the GPU."""
        if self.options.dtype == "auto":
            old = self.gpu.capability < BFLOAT16_CAPABILITY
            return 4 if old and self.shape.model_type in NO_FLOAT16 else 2
        return 4 if self.options.dtype == "float32" else 2

    @property
    def unknown(self) -> str | None:
        """Why the figures do not hold for these settings, if they do not."""
        options = self.options
        if options.quantization and not (self.shape.quantization or self._quantized_on_load):
            return f"quantization: {options.quantization}"
        if options.kv_cache_dtype not in ("auto", *_CACHE_BYTES):
            return f"kv_cache_dtype: {options.kv_cache_dtype}"
        return options.not_worked_out

    @cached_property
    def model_bytes(self) -> int:
        """The loaded weights, over all of the GPUs."""
        weights = self.weights
        narrowed = weights.floats - weights.embedding_floats if self._quantized_on_load else 0
        return (weights.floats - narrowed) * self.dtype_bytes + narrowed + weights.packed_bytes

    @cached_property
    def weight_bytes(self) -> int:
        share = self._stage_share / self.options.tensor_parallel_size
        return max(0, int(self.model_bytes * share - self.options.cpu_offload_gb * GIB))

    @cached_property
    def overhead_bytes(self) -> int:
        """Activations, CUDA graphs and buffers, which only a GPU can measure.

        They follow a model's width, and so about the square root of its size. The two numbers are
        fitted to reports of vLLM's own figures, which tests/runtime/llm/sizing/reported.py lists.
        """
        return int((1 + 0.4 * math.sqrt(self.model_bytes / GIB)) * GIB)

    @property
    def doubt_bytes(self) -> int:
        """How far `overhead_bytes` may be too low."""
        return max(GIB, self.overhead_bytes // 4)

    @property
    def hope_bytes(self) -> int:
        """How far it may be too high. This is wider, since an error stops a deploy."""
        return min(max(2 * GIB, self.overhead_bytes // 4), self.overhead_bytes - GIB // 2)

    @cached_property
    def budget_bytes(self) -> int:
        allowed = self.gpu.memory_bytes * (self.options.gpu_memory_utilization or 1)
        return int(min(allowed, self.gpu.memory_bytes - _MARGIN))

    @property
    def cache_bytes(self) -> int:
        """What is left for the KV cache. It is negative where the weights do not fit."""
        return self.budget_bytes - self.weight_bytes - self.overhead_bytes

    @cached_property
    def token_bytes(self) -> int:
        """The KV cache of one token, in every layer."""
        shape, options = self.shape, self.options
        if not shape.keeps_cache or shape.other_cache:
            return 0
        kv_heads = max(1, shape.kv_heads // options.tensor_parallel_size)
        numbers = shape.latent_size or 2 * kv_heads * shape.head_size
        automatic = 1 if shape.fp8_cache else self.dtype_bytes
        each = _CACHE_BYTES.get(options.kv_cache_dtype, automatic)
        return round(shape.layers * self._stage_share) * numbers * each

    def sequence_bytes(self, tokens: int) -> int:
        """A sliding layer keeps only its window, and the tokens of the batches in flight."""
        shape, options = self.shape, self.options
        full = sliding = _in_whole_blocks(tokens)
        if shape.window and not options.disable_hybrid_kv_cache_manager:
            batch = options.max_num_batched_tokens or (8192 if self._large_gpu else 2048)
            in_flight = batch * (options.pipeline_parallel_size + 1)
            sliding = min(full, _in_whole_blocks(shape.window + in_flight))
        kept = full * (shape.layers - shape.sliding_layers) + sliding * shape.sliding_layers
        return self.token_bytes * kept // shape.layers

    def longest(self, reserve: int = 0) -> int:
        """The longest context whose cache fits, up to the model's own."""
        limit = max(self.shape.context or 2**31, self.options.max_model_len or 0)
        lengths = range(1, limit + 1)
        return bisect_right(lengths, self.cache_bytes - reserve, key=self.sequence_bytes)

    @property
    def length(self) -> int:
        """The context that the engine will serve."""
        asked = self.options.max_model_len
        # vLLM assumes 2048 of a config that gives no context.
        whole = self.shape.default_context or self.shape.context or 2048
        if asked == LONGEST_THAT_FITS:
            return min(whole, max(self.longest(), SHORTEST_CONTEXT))
        return asked or whole

    def sequences(self, tokens: int) -> int:
        """How many sequences of this length run at once."""
        most = self.options.max_num_seqs or (1024 if self._large_gpu else 256)
        each = self.sequence_bytes(tokens)
        return max(0, min(most, self.cache_bytes // each)) if each else most

    @property
    def needed_length(self) -> int:
        """vLLM starts only if one sequence of this length fits."""
        if self.options.max_model_len == LONGEST_THAT_FITS:
            return min(self.shape.context or SHORTEST_CONTEXT, SHORTEST_CONTEXT)
        return self.length

    @property
    def spare_bytes(self) -> int:
        return self.cache_bytes - self.sequence_bytes(self.needed_length)

    @property
    def verdict(self) -> Verdict:
        """Of the weights alone, for a model with `other_cache`."""
        if self.spare_bytes < -self.hope_bytes:
            return "too large"
        return "tight" if self.spare_bytes < self.doubt_bytes else "fits"

    @property
    def _quantized_on_load(self) -> bool:
        return not self.shape.quantization and self.options.quantization in _EIGHT_BITS

    @property
    def _stage_share(self) -> float:
        layers = self.shape.layers
        return math.ceil(layers / self.options.pipeline_parallel_size) / layers

    @property
    def _large_gpu(self) -> bool:
        """vLLM's default batches are larger on these."""
        return self.gpu.memory_bytes >= 70 * GIB and self.gpu.name != "A100"


def _in_whole_blocks(tokens: int) -> int:
    return -(-tokens // _BLOCK_TOKENS) * _BLOCK_TOKENS

"""The engine's settings that bear on memory."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_DTYPE_NAMES = {"half": "float16", "float": "float32"}
# Each changes the weights or the cache on a GPU in a way that is not worked out here.
_NOT_WORKED_OUT = (
    *("speculative_config", "kv_cache_memory_bytes", "num_gpu_blocks_override"),
    *("offload_group_size", "hf_config_path", "quantization_config", "disable_sliding_window"),
)
_OTHER_PARALLELISM = (
    "data_parallel_size",
    "decode_context_parallel_size",
    "prefill_context_parallel_size",
)

Dtype = Literal["auto", "float16", "bfloat16", "float32"]
Count = Annotated[int, Field(ge=1, lt=2**31)]


class EngineOptions(BaseModel):
    """Validated from `engine_kwargs`, whose other keys are for vLLM to judge."""

    model_config = ConfigDict(frozen=True)

    # -1 is the longest that fits, and None the model's whole context.
    max_model_len: int | None = Field(None, lt=2**31)
    tensor_parallel_size: Count = 1
    pipeline_parallel_size: Count = 1
    dtype: Annotated[Dtype, BeforeValidator(lambda v: _DTYPE_NAMES.get(str(v), v))] = "auto"
    quantization: str | None = None
    kv_cache_dtype: str = "auto"
    gpu_memory_utilization: float | None = Field(None, gt=0, le=1)
    cpu_offload_gb: float = Field(0, ge=0, le=2**20)
    max_num_seqs: Count | None = None
    max_num_batched_tokens: Count | None = None
    disable_hybrid_kv_cache_manager: bool = False
    hf_overrides: dict[str, Any] = {}
    revision: str | None = Field(None, coerce_numbers_to_str=True)
    not_worked_out: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: dict[str, Any]) -> dict[str, Any]:
        kwargs = {key: value for key, value in given.items() if value is not None}
        others = [key for key in _NOT_WORKED_OUT if kwargs.get(key)]
        others += [key for key in _OTHER_PARALLELISM if kwargs.get(key, 1) != 1]
        # On vLLM's command line these may also be text, such as JSON or 8k.
        for key in ("hf_overrides", "max_num_batched_tokens"):
            if isinstance(kwargs.get(key), str):
                del kwargs[key]
                others += [key] if key == "hf_overrides" else []
        return kwargs | {"not_worked_out": next(iter(others), None)}

    @property
    def gpus(self) -> int:
        return self.tensor_parallel_size * self.pipeline_parallel_size

    def changed(self, **changes: Any) -> "EngineOptions":
        return self.model_copy(update=changes)

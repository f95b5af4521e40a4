"""A model's layers, heads and context, read from its config as vLLM reads them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from raydock_runtime.llm.sizing.checkpoint import CannotTellError, Checkpoint

_LAYERS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
_HEADS = ("num_attention_heads", "n_head", "n_heads", "num_heads")
_KV_HEADS = ("n_head_kv", "num_kv_heads", "num_key_value_heads", "multi_query_group_num")
_WIDTH = ("hidden_size", "n_embd", "d_model", "dim")
_CONTEXT = (
    *("max_position_embeddings", "n_positions", "max_seq_len", "seq_length"),
    *("max_target_positions", "max_sequence_length", "max_seq_length", "seq_len"),
)
# With these, the config's context is already the scaled one.
_SCALED_ROPE = ("su", "longrope", "llama3", "yarn", "deepseek_yarn", "deepseek_llama_scaling")
# A config leaves out what equals the default of its class in Transformers.
_GEMMA = {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256}
_DEFAULTS: dict[str, dict[str, int]] = {
    "gemma2": _GEMMA | {"sliding_window_pattern": 2},
    "gemma3_text": _GEMMA | {"sliding_window_pattern": 6, "max_position_embeddings": 131_072},
    "cohere2": {"sliding_window_pattern": 4},
}
# Each marks a model whose layers do not all keep the same keys and values for each token.
_OTHER_CACHES = (
    *("mamba", "ssm_", "linear_attn", "linear_conv", "hybrid_", "conv_kernel", "conv_L_cache"),
    *("layers_block_type", "block_configs", "block_types", "attn_type_list", "compress_ratios"),
    *("full_attention_interval", "attention_chunk_size", "num_kv_shared_layers", "swa_"),
    *("global_head_dim", "index_head_dim", "is_encoder_decoder", "cross_attention_layers"),
    *("num_attention_groups", "per_layer_config"),
)
_ENCODERS = ("bert", "mpnet", "electra")


@dataclass(frozen=True)
class Shape:
    model_type: str
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    context: int | None = None
    # The shorter one that vLLM serves of a LongRoPE model, unless max_model_len is a number.
    default_context: int | None = None
    # The width of MLA's one compressed head, which every GPU holds whole.
    latent_size: int | None = None
    window: int | None = None
    sliding_layers: int = 0
    # An encoder reads its input in one pass.
    keeps_cache: bool = True
    # What in the config says that its cache is of a kind that is not worked out here.
    other_cache: str | None = None
    quantization: str | None = None
    fp8_cache: bool = False

    def splits_over(self, gpus: int) -> bool:
        """Whether tensor parallelism can share out the heads."""
        shared_out = self.latent_size or not (self.kv_heads % gpus and gpus % self.kv_heads)
        return self.heads % gpus == 0 and bool(shared_out)


def shape_of(checkpoint: Checkpoint, overrides: Mapping[str, Any] = {}) -> Shape:
    """`overrides` is vLLM's hf_overrides. Raises `CannotTellError`."""
    whole = {**checkpoint.config, **overrides}
    text = whole
    for key in ("text_config", "llm_config", "language_config"):
        if own := _section(checkpoint.config, key):
            text = own | _section(overrides, key)
            break
    model_type = str(text.get("model_type"))
    config = _DEFAULTS.get(model_type, {}) | {k: v for k, v in text.items() if v is not None}
    layers, heads = _required(config, _LAYERS), _required(config, _HEADS)
    rank = _number(config, "kv_lora_rank")
    window, sliding_layers = _sliding(config, layers)
    quantization = _section(whole, "quantization_config") or _section(text, "quantization_config")
    return Shape(
        model_type=str(whole.get("model_type")),
        layers=layers,
        heads=heads,
        kv_heads=_kv_heads(config) or heads,
        head_size=_number(config, "head_dim", "kv_channels") or _required(config, _WIDTH) // heads,
        context=checkpoint.max_seq_length or _context(config),
        default_context=_default_context(config),
        latent_size=rank and rank + (_number(config, "qk_rope_head_dim") or 0),
        window=window,
        sliding_layers=sliding_layers,
        keeps_cache=not _is_encoder(model_type, config),
        other_cache=_other_cache(config),
        quantization=str(quantization.get("quant_method")).lower() if quantization else None,
        fp8_cache=_section(quantization, "kv_cache_scheme").get("num_bits") == 8,
    )


def _kv_heads(config: Mapping[str, Any]) -> int | None:
    if config.get("multi_query") and not config.get("new_decoder_architecture"):
        return 1
    return _number(config, *_KV_HEADS) or _number(_section(config, "attn_config"), "kv_n_heads")


def _context(config: Mapping[str, Any]) -> int | None:
    lengths = filter(None, (_number(config, key) for key in _CONTEXT))
    context = _number(config, "model_max_length") or min(lengths, default=None)
    kind, factor = _rope(config)
    scaled = kind in _SCALED_ROPE or "gemma3" in str(config.get("model_type"))
    if context and not scaled and isinstance(factor, int | float) and 1 < factor < 2**20:
        return int(context * factor)
    return context


def _default_context(config: Mapping[str, Any]) -> int | None:
    long_rope = _rope(config)[0] in ("su", "longrope")
    return _number(config, "original_max_position_embeddings") if long_rope else None


def _rope(config: Mapping[str, Any]) -> tuple[object, object]:
    """The kind of position scaling, and its factor."""
    rope = _section(config, "rope_parameters") or _section(config, "rope_scaling")
    return rope.get("rope_type", rope.get("type")), rope.get("factor")


def _sliding(config: Mapping[str, Any], layers: int) -> tuple[int | None, int]:
    """The window, and how many layers have it."""
    window = config.get("use_sliding_window") is not False and _number(config, "sliding_window")
    if not window:
        return None, 0
    if isinstance(kinds := config.get("layer_types"), list):
        return window, min(layers, kinds.count("sliding_attention"))
    if isinstance(pattern := config.get("sliding_window_pattern"), str):
        return window, layers * pattern.count("L") // max(1, len(pattern))
    if every := _number(config, "sliding_window_pattern"):
        return window, layers - layers // every
    return window, max(0, layers - (_number(config, "max_window_layers") or 0))


def _is_encoder(model_type: str, config: Mapping[str, Any]) -> bool:
    both_ways = (
        config.get("is_causal") is False or config.get("use_bidirectional_attention") is True
    )
    return both_ways or model_type in ("new", "gte") or any(n in model_type for n in _ENCODERS)


def _other_cache(config: Mapping[str, Any]) -> str | None:
    kinds = config.get("layer_types")
    for kind in kinds if isinstance(kinds, list) else ():
        if kind not in ("full_attention", "sliding_attention", "attention"):
            return f"{str(kind)[:40]!r} layers"
    marked = (key for key, value in config.items() if value and str(key).startswith(_OTHER_CACHES))
    return next((repr(key[:40]) for key in marked), None)


def _section(config: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = config.get(key)
    return value if isinstance(value, dict) else {}


def _number(config: Mapping[str, Any], *keys: str) -> int | None:
    """The first that is set. Configs write 0 or -1 for none."""
    for key in keys:
        value = config.get(key)
        if value is None:
            continue
        if not isinstance(value, int | float) or not -1 <= value < 2**31 or value % 1:
            raise CannotTellError(f"{key} in its config is not a whole number in range")
        if value > 0:
            return int(value)
    return None


def _required(config: Mapping[str, Any], keys: tuple[str, ...]) -> int:
    if number := _number(config, *keys):
        return number
    raise CannotTellError(f"its config gives no {keys[0]}")

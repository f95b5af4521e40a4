from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raydock_runtime.llm.sizing.checkpoint import CannotTellError, Checkpoint, Weights
from raydock_runtime.llm.sizing.memory import GIB
from raydock_runtime.llm.sizing.shape import shape_of
from tests.models import LLAMA_8B, QWEN_7B, config
from tests.runtime.llm.sizing.reported import H100, REPORTS, T4, sixteen_bit, sized

WEIGHTS = sixteen_bit(16 * GIB)
# As Google publishes it, with most of the text model's keys left out.
GEMMA_3 = {
    "model_type": "gemma3",
    "text_config": {
        "model_type": "gemma3_text",
        "hidden_size": 2560,
        "num_hidden_layers": 34,
        "sliding_window": 1024,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
}
GPT_2 = {"n_layer": 12, "n_head": 12, "n_embd": 768, "n_positions": 1024}


def shape(config):
    return shape_of(Checkpoint(config, WEIGHTS))


@pytest.mark.parametrize("name", REPORTS)
def test_the_verdict_is_what_a_user_reported(name):
    report = REPORTS[name]
    assert report.sizing.verdict == ("fits" if report.fitted else "too large")
    if report.cache_gib:
        assert report.sizing.cache_bytes / GIB == pytest.approx(report.cache_gib, abs=2.5)


@pytest.mark.parametrize(
    ("model", "engine_kwargs", "kib"),
    [
        (LLAMA_8B, {}, 128),
        (LLAMA_8B, {"kv_cache_dtype": "fp8"}, 64),
        (LLAMA_8B, {"dtype": "float"}, 256),
        (LLAMA_8B, {"tensor_parallel_size": 2}, 64),
        (LLAMA_8B, {"tensor_parallel_size": 16}, 16),
        (LLAMA_8B, {"pipeline_parallel_size": 3}, 44),
        (LLAMA_8B | {"head_dim": 64}, {}, 64),
        (LLAMA_8B | {"head_dim": None}, {}, 128),
        (LLAMA_8B | {"quantization_config": {"kv_cache_scheme": {"num_bits": 8}}}, {}, 64),
        (
            config(36, 32, 32, 8, kv_lora_rank=256, qk_rope_head_dim=64),
            {"tensor_parallel_size": 2},
            22.5,
        ),
        (GPT_2, {}, 36),
        (GPT_2 | {"multi_query": True}, {}, 3),
        (GEMMA_3, {}, 136),
        (GPT_2 | {"model_type": "xlm-roberta"}, {}, 0),
        # A decoder keeps its cache when it embeds.
        (LLAMA_8B, {"runner": "pooling"}, 128),
    ],
)
def test_a_token_takes_its_keys_and_values_in_each_layer_of_a_gpu(model, engine_kwargs, kib):
    assert sized(model, WEIGHTS, H100, **engine_kwargs).token_bytes == kib * 1024


@pytest.mark.parametrize(
    ("model", "weights", "gpu", "engine_kwargs", "gib"),
    [
        (LLAMA_8B, WEIGHTS, T4, {}, 16),
        (LLAMA_8B, Weights(32 * GIB, 8 * GIB), H100, {}, 16),
        (LLAMA_8B, WEIGHTS, H100, {"dtype": "float32"}, 32),
        (GEMMA_3, WEIGHTS, H100, {}, 16),
        (GEMMA_3, WEIGHTS, T4, {}, 32),
        (LLAMA_8B, WEIGHTS, H100, {"quantization": "fp8_per_tensor"}, 9),
        (LLAMA_8B, WEIGHTS, H100, {"tensor_parallel_size": 2, "pipeline_parallel_size": 2}, 4),
        (LLAMA_8B, WEIGHTS, H100, {"cpu_offload_gb": 6}, 10),
        (
            LLAMA_8B | {"quantization_config": {"quant_method": "fp8"}},
            Weights(9 * GIB, GIB, 0, 7 * GIB),
            H100,
            {"quantization": "fp8"},
            9,
        ),
    ],
)
def test_weights_take_their_size_once_loaded(model, weights, gpu, engine_kwargs, gib):
    assert sized(model, weights, gpu, **engine_kwargs).weight_bytes == gib * GIB


@pytest.mark.parametrize(
    ("changes", "layers"),
    [
        ({}, 32),
        ({"use_sliding_window": False}, 0),
        ({"use_sliding_window": True, "max_window_layers": 28}, 4),
        ({"layer_types": ["sliding_attention", "full_attention"] * 16}, 16),
        ({"sliding_window_pattern": 6}, 27),
        ({"sliding_window_pattern": "LLLG"}, 24),
        ({"model_type": "gemma2"}, 16),
    ],
)
def test_the_config_says_which_layers_slide(changes, layers):
    assert shape(LLAMA_8B | {"sliding_window": 4096} | changes).sliding_layers == layers


def test_a_sliding_layer_keeps_its_window_and_two_batches():
    sizing = sized(LLAMA_8B | {"sliding_window": 4096}, WEIGHTS, T4)
    assert [sizing.sequence_bytes(n) // sizing.token_bytes for n in (1000, 10**5)] == [1008, 8192]


@pytest.mark.parametrize(
    ("model", "context"),
    [
        (GPT_2, 1024),
        (GEMMA_3, 131_072),
        (QWEN_7B | {"rope_scaling": {"type": "linear", "factor": 2}}, 65_536),
        (QWEN_7B | {"rope_parameters": {"rope_type": "yarn", "factor": 4.0}}, 32_768),
        (QWEN_7B | {"model_max_length": 50_000}, 50_000),
        (QWEN_7B | {"max_position_embeddings": None}, None),
    ],
)
def test_the_context_is_the_one_that_vllm_derives(model, context):
    assert shape(model).context == context


def test_a_longrope_model_serves_its_short_context_unless_asked_for_more():
    phi = LLAMA_8B | {
        "rope_scaling": {"type": "longrope"},
        "original_max_position_embeddings": 4096,
    }
    lengths = [sized(phi, WEIGHTS, H100, max_model_len=n).length for n in (None, -1, 131_072)]
    assert lengths == [4096, 4096, 131_072]


def test_overrides_change_the_config():
    overrides = {"max_position_embeddings": 131_072}
    assert sized(QWEN_7B, WEIGHTS, H100, hf_overrides=overrides).length == 131_072


@pytest.mark.parametrize(
    "changes",
    [
        {"layer_types": ["linear_attention", "full_attention"]},
        {"mamba_d_state": 16},
        {"hybrid_override_pattern": "M-M*"},
        {"is_encoder_decoder": True},
    ],
)
def test_a_hybrid_is_judged_by_its_weights_alone(changes):
    sizings = [sized(LLAMA_8B | changes, WEIGHTS, gpu, max_model_len=10**9) for gpu in (H100, T4)]
    assert sizings[0].shape.other_cache
    assert [sizing.verdict for sizing in sizings] == ["fits", "too large"]


def test_the_longest_context_is_the_last_whose_cache_fits():
    sizing = sized(LLAMA_8B, sixteen_bit(4 * GIB), T4, max_model_len=-1)
    longest, cache = sizing.longest(), sizing.cache_bytes
    assert sizing.sequence_bytes(longest) <= cache < sizing.sequence_bytes(longest + 1)
    assert (sizing.verdict, sizing.length, sizing.sequences(longest)) == ("fits", longest, 1)


def test_sequences_are_limited_by_the_cache_and_by_max_num_seqs():
    sizing = sized(LLAMA_8B, WEIGHTS, H100)
    assert [sizing.sequences(n) for n in (8192, 16)] == [sizing.cache_bytes // GIB, 1024]
    assert sized(LLAMA_8B, WEIGHTS, H100, max_num_seqs=4).sequences(8192) == 4


def test_the_margin_comes_only_out_of_a_budget_that_does_not_leave_it_free():
    budgets = [sized(LLAMA_8B, WEIGHTS, T4, gpu_memory_utilization=f) for f in (None, 0.99, 0.5)]
    assert [round(each.budget_bytes / GIB, 1) for each in budgets] == [13.6, 13.6, 7.3]


KEYS = [
    *GEMMA_3, *QWEN_7B, "head_dim", "sliding_window", "sliding_window_pattern", "layer_types",
    "rope_scaling", "factor", "rope_type", "kv_lora_rank", "quantization_config", "kv_cache_scheme",
]  # fmt: skip
VALUES = [
    *(None, True, False, 0, -1, -7, 1, 3, 2**31 - 1, 10**400, 0.5, float("nan"), float("inf")),
    *("", "32", [], [None, {}], {}, {"factor": "2"}, {"factor": 1e308}, {"rope_type": []}),
]


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from(KEYS), st.sampled_from(VALUES), max_size=3))
def test_any_config_is_sized_or_gives_a_reason(changes):
    with suppress(CannotTellError):
        sizing = sized(QWEN_7B | changes, WEIGHTS, H100, max_model_len=-1)
        assert sizing.sequences(sizing.length) >= (sizing.verdict == "fits")

import pytest

from tests.models import QWEN_7B, files
from tests.raydock.checks.llm.placing import KINDS, found, said
from tests.raydock.terminal import raydock


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_that_fits_gets_its_context_and_its_sequences(place, kind):
    place("org/qwen", kind=kind, max_model_len="8K")
    assert said() == (
        "note model-fits: chat: org/qwen fits g6.xlarge (L4, 22.0 GiB): weights 14.2 GiB, "
        "KV cache about 4.3 GiB. The model's whole context of 32,768 tokens fits. "
        "A replica runs about 9 sequences of 8,192 tokens at once, or 39 of 2,048."
    )
    assert raydock("check", "--strict").status == 0


def test_a_context_that_does_not_fit_is_an_error_with_what_would(place):
    place("org/llama", max_model_len=131_072)
    result = raydock("check")
    assert (result.status, result.text) == (
        1,
        "model/job.yaml:3: error: chat: org/llama does not fit g6.xlarge (L4, 22.0 GiB): it needs "
        "14.9 GiB for weights, about 2.5 GiB for the engine and 16.0 GiB for the KV cache of "
        "131,072 tokens, of 21.0 GiB that vLLM may use [model-too-large]\n"
        "  The longest context that fits is about 29,000 tokens. To fit with room to spare, use "
        "one of: max_model_len: 20480; quantization: fp8_per_tensor and kv_cache_dtype: fp8; "
        "g6e.xlarge.\ndev: 1 error\n",
    )


@pytest.mark.parametrize(
    ("model", "on", "engine_kwargs", "start", "offer"),
    [
        ("org/llama", "g6.12xlarge", {}, "error model-too-large", "tensor_parallel_size: 2"),
        ("org/qwen", "g4dn.xlarge", {}, "error model-too-large", "quantization: fp8_per_tensor"),
        ("org/llama", "g6.xlarge", {"max_model_len": 30_000}, "warning model-barely", "may not"),
        ("org/llama", "g6.xlarge", {"max_model_len": "auto"}, "note model-fits", "1 sequence of"),
        (
            "org/qwen",
            "g6.xlarge",
            {"gpu_memory_utilization": 0.5},
            "error model-too-large",
            "gpu_memory_utilization: 1.0",
        ),
        (
            "org/qwen",
            "g6.48xlarge",
            {"tensor_parallel_size": 8},
            "error heads-do-not-divide",
            "tensor_parallel_size: 4. To span all 8 GPUs, add pipeline_parallel_size: 2.",
        ),
        ("org/qwen", "g4dn.xlarge", {"dtype": "bfloat16"}, "error gpu-too-old", "dtype: float16"),
        ("org/qwen", "g4dn.xlarge", {"kv_cache_dtype": "fp8"}, "error gpu-too-old", "has 7.5"),
        ("org/qwen", "p3dn.24xlarge", {}, "error gpu-too-old", "V100"),
        ("org/qwen", "g6.xlarge", {"max_model_len": "64k"}, "error context-too-long", "32768 or"),
        ("org/qwen", "g6.xlarge", {"dtype": "bf16"}, "error invalid-value", "'bfloat16'"),
        ("org/qwen", "g6.xlarge", {"gpu_memory_utilization": 90}, "error invalid-value", "to 1"),
        ("org/qwen", "g7.2xlarge", {}, "note not-sized", "Its weights are 14.2 GiB."),
        (
            "org/qwen",
            "g6.xlarge",
            {"speculative_config": {"a": 1}},
            "note not-sized",
            "speculative",
        ),
        ("org/qwen", "g6.xlarge", {"quantization": "mxfp4"}, "note not-sized", "mxfp4"),
        ("org/qwen", "g6.xlarge", {"revision": "v2"}, "warning model-not-found", "revision v2"),
        ("org/qwn", "g6.xlarge", {}, "warning model-not-found", "Check the spelling."),
        ("s3://bucket/m", "g6.xlarge", {}, "note not-sized", "a bucket is not read"),
    ],
)
def test_each_case_gets_its_finding(place, model, on, engine_kwargs, start, offer):
    place(model, on, **engine_kwargs)
    text = said()
    assert text.startswith(start), text
    assert offer in text


@pytest.mark.parametrize(
    ("config", "start", "words"),
    [
        (QWEN_7B | {"mamba_d_state": 16}, "note not-sized", "sized by its weights alone"),
        (QWEN_7B | {"model_type": "bert"}, "note model-fits", "no KV cache"),
        (QWEN_7B | {"num_hidden_layers": "many"}, "note not-sized", "num_hidden_layers"),
        ({}, "note not-sized", "gives no num_hidden_layers"),
    ],
)
def test_a_model_of_another_kind_is_not_given_a_context(place, config, start, words):
    place("m", own=files(config, 1, "m/"))
    for text in (said(), said("model")):
        assert text.startswith(start), text
        assert "tokens fits" not in text
    assert words in said()


def test_gemma_on_a_t4_is_offered_float32(place):
    place(
        "m", "g4dn.xlarge", own=files(QWEN_7B | {"model_type": "gemma2"}, 2, "m/"), dtype="bfloat16"
    )
    assert "Use dtype: float32" in said()


def test_a_package_alone_gets_its_weights_and_the_smallest_type(place):
    place("org/qwen")
    assert "org/qwen has 14.2 GiB of weights; the smallest type that fits is g5.xlarge" in said(
        "model"
    )


def test_a_model_that_nothing_holds_says_so(place):
    place("m", own=files(QWEN_7B, 9000, "m/"))
    assert "No instance type is known to fit it." in said()
    assert said("model").startswith("warning model-too-large")


def test_the_type_that_is_offered_is_one_that_the_region_has(place, tmp_path):
    place("org/llama")
    path = tmp_path / "environments/dev.yaml"
    assert "g6e.xlarge" in said()
    path.write_text(path.read_text().replace("us-west-2", "eu-west-3"))
    assert "g6e" not in said()


def test_a_variable_or_another_image_may_overrule_a_refusal(place):
    place("org/qwen", entry={"env": {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"}}, max_model_len=40_000)
    assert said().startswith("note model-fits")
    place("org/llama", entry={"image": "111122223333.dkr.ecr.us-west-2.amazonaws.com/mine:1"})
    assert said().startswith("warning model-too-large")


@pytest.mark.parametrize(
    ("engine_kwargs", "concurrency", "start"),
    [
        ({}, 2, "error gpu-shared"),
        ({"gpu_memory_utilization": 0.9}, 2, "warning gpu-shared"),
        ({"gpu_memory_utilization": 0.45}, 2, "note model-fits"),
        ({}, 1, "note model-fits"),
    ],
)
def test_engines_that_share_a_gpu_must_divide_it(place, engine_kwargs, concurrency, start):
    more = {"placement_group_config": {"bundles": [{"GPU": 0.5}]}, "concurrency": concurrency}
    place("m", more=more, own=files(QWEN_7B, 1, "m/"), **engine_kwargs)
    assert said().startswith(start)


def test_a_job_on_another_engine_is_not_sized(place, hub):
    place("org/qwen", more={"engine": "transformers"})
    assert (found(), hub.requests) == ([], [])


@pytest.mark.parametrize(
    ("kind", "start"), [("llm", "note model-fits"), ("ray", "error model-too")]
)
def test_only_llm_yaml_shortens_a_context_that_is_not_set(place, kind, start):
    place("org/llama", kind=kind)
    assert said().startswith(start)


def test_an_endpoint_is_offered_one_of_sagemakers_types(place):
    place("org/qwen", "ml.g4dn.xlarge", "llm")
    assert said().endswith("; ml.g5.xlarge.")


def test_a_model_that_runs_on_the_cpu_is_not_sized_against_the_gpu(place):
    place("org/llama", "g4dn.xlarge", "llm", entry={"cpu_only": True}, dtype="bfloat16")
    assert found() == []
    place("org/llama", "g4dn.xlarge", "ray", more={"accelerator_config": {"kind": "cpu"}})
    assert found() == []


def test_a_ray_config_has_its_own_share_and_variables(place):
    more = {
        "placement_group_config": {"bundles": [{"GPU": 0.5}]},
        "deployment_config": {"num_replicas": 2},
        "runtime_env": {"env_vars": {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"}},
    }
    place("org/qwen", kind="ray", more=more, max_model_len=40_000)
    assert said().startswith("error gpu-shared")


def test_a_quantization_that_needs_a_plugin_is_warned_of(place):
    config = QWEN_7B | {"quantization_config": {"quant_method": "bitsandbytes"}}
    place("m", own=files(config, 1, "m/"))
    assert said().startswith("warning not-sized: chat: bitsandbytes is not built into")


@pytest.mark.parametrize("prefix", ["", "ml."])
def test_a_model_is_sized_on_each_fallback_type(place, prefix):
    entry = {"fallback_types": [f"{prefix}g4dn.xlarge"]}
    place("org/qwen", f"{prefix}g6.xlarge", "llm", entry, max_model_len=4096, dtype="float16")
    said_of = {finding["code"]: finding["message"] for finding in found()}
    assert "g6.xlarge" in said_of["model-fits"]
    assert "g4dn.xlarge" in said_of["model-too-large"]

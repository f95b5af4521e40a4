"""What the driver makes of llm.yaml, on machines that this one is not."""

import os
from dataclasses import replace

import boto3
import pytest
import yaml
from moto import mock_aws

from raydock_runtime.findings import RaydockError
from raydock_runtime.llm import machine
from raydock_runtime.serving.driver.llm import prepare_vllm
from raydock_runtime.serving.driver.plan import make_plan
from raydock_runtime.serving.settings import read_settings


@pytest.fixture
def prepare(package, tmp_path, monkeypatch):
    """The replicas' arguments, where vLLM is installed and `gpus` GPUs are counted."""
    monkeypatch.setattr(os, "environ", {**os.environ, "XDG_CACHE_HOME": "/cache"})
    monkeypatch.setattr(machine, "SHARED_MEMORY", tmp_path)

    def prepare(gpus, build="cuda", **keys):
        (package / "llm.yaml").write_text(yaml.safe_dump({"model": "org/name", **keys}))
        monkeypatch.setattr(machine, "find_spec", lambda _: build)
        monkeypatch.setattr(machine, "has_cpu_build", lambda: build == "cpu")
        monkeypatch.setattr("raydock_runtime.host.machine.count_gpus", lambda: gpus)
        settings = replace(read_settings([], {}), package=package, cpu_only=not gpus)
        return prepare_vllm(make_plan(settings, tmp_path))["applications"][0]["args"]

    return prepare


@pytest.mark.parametrize(
    ("gpus", "tensor", "pipeline", "replicas"),
    [(1, 1, 1, 1), (8, 1, 1, 8), (8, 2, 2, 2), (4, 3, 1, 1)],
)
def test_replicas_fill_the_gpus(prepare, gpus, tensor, pipeline, replicas):
    sizes = {"tensor_parallel_size": tensor, "pipeline_parallel_size": pipeline}

    args = prepare(gpus, engine_kwargs=sizes)

    assert (args["replicas"], args["gpus"]) == (replicas, tensor * pipeline)
    assert sizes.items() <= args["options"].items()
    assert "enforce_eager" not in args["options"]


def test_too_few_gpus_stop_the_start_before_ray(prepare):
    with pytest.raises(RaydockError, match="LLM needs 2 GPUs"):
        prepare(1, engine_kwargs={"tensor_parallel_size": 2})


def test_on_a_cpu_there_is_one_engine_and_the_files_own_settings_win(prepare):
    args = prepare(0, "cpu", engine_kwargs={"tensor_parallel_size": 4, "dtype": "bfloat16"})

    assert (args["replicas"], args["gpus"], args["options"]["dtype"]) == (1, 0, "bfloat16")
    assert "tensor_parallel_size" not in args["options"]


@pytest.mark.parametrize(
    ("gpus", "build", "said"),
    [
        (0, None, r"not installed, and no GPU.*\n.*RAYDOCK_LLM_MODEL=HuggingFaceTB/"),
        (0, "cuda", r"this build of vLLM needs a GPU.*\n.*CPU build"),
        (1, None, r"not installed\n.*--docker"),
    ],
)
def test_a_machine_that_cannot_run_it_says_why_and_what_to_try(prepare, gpus, build, said):
    with pytest.raises(RaydockError, match=said):
        prepare(gpus, build)


def test_a_small_model_in_its_place_answers_to_the_same_name(prepare):
    os.environ["RAYDOCK_LLM_MODEL"] = "org/small"
    kwargs = {"quantization": "awq", "max_model_len": 10**5, "tool_call_parser": "hermes"}

    options = prepare(1, lora="org/adapter", engine_kwargs=kwargs)["options"]

    assert options == {
        "model": "org/small",
        "served_model_name": ["org/small", "org/name"],
        "max_model_len": -1,
        "tool_call_parser": "hermes",
        "enable_lora": False,
    }


def test_the_keys_of_a_job_become_the_servers_options(prepare, package):
    os.environ["RAYDOCK_WEIGHTS"] = "/weights"
    (package / "tuned").mkdir()

    args = prepare(
        1,
        model="$RAYDOCK_WEIGHTS/base",
        lora="tuned",
        chat_template_kwargs={"chat_template": "{{ messages }}", "enable_thinking": False},
        engine_kwargs={"lora_modules": [{"name": "b", "path": "$RAYDOCK_WEIGHTS/b"}]},
    )

    assert args["default_model"] == "tuned"
    assert args["options"] == {
        "model": "/weights/base",
        "served_model_name": ["base"],
        "max_model_len": -1,
        "enable_lora": True,
        "lora_modules": [
            {"name": "tuned", "path": str(package / "tuned")},
            {"name": "b", "path": "/weights/b"},
        ],
        "chat_template": "{{ messages }}",
        "default_chat_template_kwargs": {"enable_thinking": False},
    }


def test_a_model_in_s3_is_copied_here_as_a_jobs_is(prepare, tmp_path):
    with mock_aws():
        bucket = boto3.resource("s3", "us-east-1").create_bucket(Bucket="models")
        for key in ("m/config.json", "m/sub/", "m/sub/weights", "m2/config.json"):
            bucket.put_object(Key=key, Body=key)

        options = prepare(1, model="s3://models/m")["options"]
        with pytest.raises(RaydockError, match="no files under s3://models/lost"):
            prepare(1, lora="s3://models/lost")

    copied = sorted(path.read_text() for path in (tmp_path / "model").rglob("*") if path.is_file())
    assert (options["model"], copied) == (
        str(tmp_path / "model"),
        ["m/config.json", "m/sub/weights"],
    )


@pytest.mark.parametrize(("tensor", "needed"), [(1, None), (2, 1536), (4, 1376)])
def test_only_engines_of_several_gpus_need_shared_memory(prepare, monkeypatch, tensor, needed):
    usage = machine.shutil.disk_usage("/")._replace(free=64 * machine.MIB)
    monkeypatch.setattr(machine.shutil, "disk_usage", lambda _: usage)
    kwargs = {"tensor_parallel_size": tensor}

    if needed is None:
        assert prepare(4, engine_kwargs=kwargs)["replicas"] == 4
    else:
        with pytest.raises(RaydockError, match=f"--shm-size={needed}m"):
            prepare(4, engine_kwargs=kwargs)


def test_vllm_is_kept_to_this_machine_unless_the_user_says_otherwise(prepare):
    os.environ["GLOO_SOCKET_IFNAME"] = "eth1"

    prepare(1)

    names = ("VLLM_HOST_IP", "GLOO_SOCKET_IFNAME", "FLASHINFER_WORKSPACE_BASE")
    assert [os.environ[name] for name in names] == ["127.0.0.1", "eth1", "/cache"]

"""The mistakes in an LLM package that need no knowledge of the model."""

import pytest

from raydock.checks import check_package, check_service
from raydock.checks.subject import check_subject
from tests.entries import endpoint, environment_in, hosts
from tests.runtime.batch.jobs import write_job


@pytest.fixture
def found(tmp_path):
    """The code, line and text of each error or warning, for a service that runs this llm.yaml."""

    def found(text="", requirements=None, entry=None):
        (tmp_path / "chat/code").mkdir(parents=True)
        (tmp_path / "chat/llm.yaml").write_text(text if "model:" in text else f"model: a/b\n{text}")
        if requirements:
            (tmp_path / "chat/code/requirements.txt").write_text(requirements)
        service = (entry or hosts("g5.12xlarge")) | {"package": "chat"}
        findings = check_service(environment_in(tmp_path, services={"chat": service}), "chat")
        return [(str(f.code), f.line, str(f)) for f in findings if f.severity != "note"]

    return found


def test_a_sound_package_is_silent(found):
    kwargs = "engine_kwargs: {max-model-len: 8k, tool_call_parser: hermes, tensor_parallel_size: 2}"
    assert found(kwargs, "vllm>=0.30\nopenai\n") == []


@pytest.mark.parametrize(
    ("option", "code", "said"),
    [
        ("max_model_length: 10", "unknown-key", "Did you mean max_model_len?"),
        ("tensor-paralel-size: 2", "unknown-key", "Did you mean tensor_parallel_size?"),
        ("mamba_config: {}", "unknown-key", "not an option of vLLM's server"),
        ("enable_auto_tool_choice: true", "missing-key", "needs a tool_call_parser"),
        ("tensor_parallel_size: 8", "too-few-gpus", "It fits g5.48xlarge."),
    ],
)
def test_a_bad_option_is_found_at_its_line(found, option, code, said):
    [finding] = found(f"engine_kwargs:\n  seed: 1\n  {option}\n")
    assert (finding[:2], said in finding[2]) == ((code, 4), True)


@pytest.mark.parametrize("line", ["vllm==0.11.0", "torch<2.10"])
def test_requirements_that_would_replace_vllm_or_its_torch_name_the_pin(found, line):
    [(code, _, text)] = found(requirements=line)
    assert (code, "the image's vLLM 0.34.0" in text) == ("conflicts-with-ray", True)


@pytest.mark.parametrize(
    ("text", "entry", "code"),
    [
        ("", hosts("m6i.xlarge"), "too-few-gpus"),
        ("", hosts("m6i.xlarge", cpu_only=True), "too-few-gpus"),
        ("engine_kwargs: {pipeline_parallel_size: 3}", hosts("g5.12xlarge"), "unused-gpu"),
        ("model: s3://models/llama", hosts("g5.xlarge", read=["s3://models/ll"]), "no-read-access"),
        (
            "",
            endpoint("ml.g5.xlarge", inference_ami="al2-ami-sagemaker-inference-gpu-3-1"),
            "driver-mismatch",
        ),
    ],
)
def test_a_service_that_does_not_suit_the_package_is_found(found, text, entry, code):
    assert [finding[0] for finding in found(text, entry=entry)] == [code]


def test_a_job_takes_the_engines_options_and_not_the_servers(tmp_path):
    write_job(tmp_path / "job", engine_kwargs={"max_num_seqs": 2, "tool_call_parser": "hermes"})

    [error] = (f for f in check_package(tmp_path / "job") if f.severity == "error")

    assert error.message == "tool_call_parser is not an option of vLLM's engine"


def test_the_file_itself_can_be_named_to_check(tmp_path):
    (tmp_path / "llm.yaml").write_text("modle: a/b\n")
    [error] = check_subject(str(tmp_path / "llm.yaml"))
    assert error.remedy == "Did you mean model?"

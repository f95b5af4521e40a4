import pytest

from raydock_runtime.package import read_package
from raydock_runtime.package.fit import Resources, check_fit

LLM = "model: org/name\nengine_kwargs:\n  max_num_seqs: 4\n  tensor_parallel_size: 2\n"


@pytest.fixture
def read(write):
    return lambda text, **options: read_package(write({"llm.yaml": text}), **options)


@pytest.mark.parametrize(
    "saved",
    [
        LLM.encode(),
        b"\xef\xbb\xbf" + LLM.replace("\n", "\r\n").encode(),
        f"---\n\n{LLM}lora:\nchat_template_kwargs:\n".encode(),
        LLM.replace("_num_", "-num-").encode(),
    ],
    ids=["clean", "windows", "empty keys", "dashes"],
)
def test_the_file_alone_is_a_package(read, saved):
    package = read(saved)

    [model], [demand] = package.models, package.demands
    assert (package.findings, package.needs_vllm, demand.gpus) == ((), True, 2)
    assert (model.settings.model, model.settings.engine_kwargs["max_num_seqs"]) == ("org/name", 4)


def test_too_few_gpus_is_reported_at_the_parallelism(read):
    [error] = check_fit(read(LLM).demands, Resources("g5.xlarge", cpus=4, gpus=1))
    assert (error.line, error.remedy.startswith("Lower tensor_parallel_size")) == (4, True)


@pytest.mark.parametrize(
    ("text", "line", "remedy"),
    [
        ("modle: m", 1, "Did you mean model?"),
        ("lora: a", None, "Add model."),
        ("model: m\nmax_model_len: 5", 2, "move it under engine_kwargs."),
        ("model: m\nstall_timeout: 0", 2, "greater than 0"),
        ("model: m\nengine_kwargs:\n  api-key: sesame", 3, "`api_keys`"),
        ("model: m\nengine_kwargs:\n  hf_token: sesame", 3, "`secrets`"),
        ("model: m\nengine_kwargs:\n  port: 80", 3, "does the listening"),
        ("model: m\nengine_kwargs:\n  data_parallel_size: 2", 3, "a replica for each group"),
        ("model: m\nengine_kwargs:\n  distributed_executor_backend: ray", 3, "one machine"),
    ],
)
def test_a_mistake_stops_the_package_with_its_line_and_remedy(read, text, line, remedy):
    package = read(text)

    [finding] = package.findings
    assert (finding.is_fatal, finding.line, package.needs_vllm) == (True, line, True)
    assert remedy in finding.remedy
    assert "sesame" not in str(finding)


def test_a_package_that_has_an_application_keeps_it_beside_a_file_of_this_name(package):
    with_config = read_package(package(files={"llm.yaml": LLM}))
    (with_config.root / "config.yaml").unlink()
    with_app = read_package(with_config.root, fallback_app="deployment:app")

    assert (with_config.needs_vllm, with_app.needs_vllm) == (False, False)


def test_a_serve_config_of_this_name_is_still_a_serve_config(package):
    root = package()
    (root / "config.yaml").rename(root / "llm.yaml")

    read = read_package(root, target="llm.yaml")

    assert (read.findings, read.needs_vllm, len(read.demands)) == ((), False, 1)


@pytest.mark.parametrize("name", ["llm.yml", "LLM.yaml", "llm.yaml.txt"])
def test_a_misnamed_file_is_told_its_name(write, name):
    [finding] = read_package(write({name: LLM})).findings
    assert finding.remedy == "Rename it to llm.yaml."

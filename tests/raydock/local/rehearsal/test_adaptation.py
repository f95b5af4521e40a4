from types import SimpleNamespace

from raydock.build.container import Container
from raydock.catalog import instance
from raydock.local.rehearsal.adaptation import adapt
from raydock.local.rehearsal.service import preview

CPU, GPU, FOUR_GPUS = map(instance, ("ml.m5.2xlarge", "ml.g5.xlarge", "ml.g5.12xlarge"))


def adapted(variables, *machines_and_shell):
    container, untried = adapt(Container("package", (), variables), *machines_and_shell)
    return SimpleNamespace(variables=container.variables, untried=tuple(untried))


def test_a_cpu_service_gets_its_variables_and_its_instances_cpus():
    here = adapted({"MODE": "fast"}, CPU, 0, {})
    assert (here.variables, here.untried) == ({"MODE": "fast", "RAYDOCK_NUM_CPUS": "8"}, ())


def test_a_services_own_cpu_count_wins():
    assert adapted({"RAYDOCK_NUM_CPUS": "32"}, CPU, 0, {}).variables["RAYDOCK_NUM_CPUS"] == "32"


def test_with_too_few_gpus_here_it_runs_on_the_cpu_and_says_so():
    for here in (adapted({}, GPU, 0, {}), adapted({}, FOUR_GPUS, 1, {})):
        assert here.variables["RAYDOCK_CPU_ONLY"] == "1"
        assert "runs on the CPU" in here.untried[0]


def test_a_gpu_here_is_used_for_a_gpu_type_and_hidden_from_a_cpu_type():
    assert adapted({}, GPU, 1, {}).variables == {"RAYDOCK_NUM_CPUS": "4"}
    assert adapted({}, CPU, 1, {}).variables["CUDA_VISIBLE_DEVICES"] == ""


def test_secrets_come_from_the_shell_and_are_never_fetched_or_shown():
    secrets = {"RAYDOCK_SECRET_HF_TOKEN": "prod/hub", "RAYDOCK_SECRET_KEY": "prod/key"}
    here = adapted(secrets, CPU, 0, {"HF_TOKEN": "hf_private"})
    assert here.variables == {"RAYDOCK_NUM_CPUS": "8", "HF_TOKEN": "hf_private"}
    assert here.untried == (
        "the secret prod/hub: HF_TOKEN comes from your shell",
        "the secret prod/key: KEY is unset; export it to give one",
    )


def test_a_new_api_key_stands_in_for_the_secret_and_is_never_shown():
    first, second = (adapted({"RAYDOCK_SECRET_RAYDOCK_API_KEYS": "k"}, CPU, 0, {}) for _ in "12")
    assert set(first.variables) == {"RAYDOCK_NUM_CPUS", "RAYDOCK_API_KEYS"}
    assert first.variables != second.variables
    assert first.untried == ("the secret k: an API key made for this rehearsal stands in",)


def test_no_public_index_stands_in_for_codeartifact():
    here = adapted({"CA_REPOSITORY_ARN": "arn"}, CPU, 0, {})
    assert "CA_REPOSITORY_ARN" not in here.variables
    assert here.variables["UV_OFFLINE"] == "1"


def test_an_answer_is_shown_whole_cut_short_or_counted():
    assert preview("grüß\n".encode()) == "grüß\n"
    assert preview(b"a" * 5000) == "a" * 600 + "... (5,000 bytes)"
    assert preview(b"\x89PNG\r\n\x1a\n") == "(8 bytes that are not text)"

"""What an endpoint's place in a VPC, or its lack of a network, rules out."""

import pytest

from raydock.checks import check_service
from raydock.environment.loader import load_environment
from tests.samples import DEPLOYMENT, ENVIRONMENT, application, config_with, service_with

VPC = "vpc: {id: vpc-0abc1234, subnets: [subnet-0aaa1111, subnet-0bbb2222]}\n"
REPOSITORY = "arn:aws:codeartifact:us-west-2:111122223333:repository/team/python"
IMAGE = "111122223333.dkr.ecr.us-west-2.amazonaws.com/mine:1"
REQUIREMENTS = "code/requirements.txt"
FROM_HUB = DEPLOYMENT + "\n\ndef load():\n    import transformers\n    transformers.{}\n"


@pytest.fixture
def found(project):
    def found(environment, **changes):
        project(environment, **changes)
        return "\n".join(map(str, check_service(load_environment("dev"), "api")))

    return found


def isolated(options=""):
    return service_with(f"network_isolation: true\n{options}")


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        (service_with("in_vpc: true"), "error: api: in_vpc needs the environment's `vpc`"),
        (service_with("in_vpc: true") + VPC.replace(", subnet-0bbb2222", ""), "[too-few-zones]"),
        (service_with("in_vpc: true") + VPC.replace("bbb2222", "aaa1111"), "[too-few-zones]"),
        (ENVIRONMENT + VPC, "note: api: `vpc` does not apply to this endpoint"),
        (ENVIRONMENT + VPC, "Set `in_vpc: true`"),
        (isolated("secrets: {A: b}"), "dev.yaml:8: error: api: secrets needs the network"),
        (isolated("read: [s3://lookups]"), "error: api: read needs the network"),
        (isolated(f"codeartifact: {REPOSITORY}"), "error: api: codeartifact needs the network"),
        (isolated().replace("model", "s3://models/a.tar.gz"), "warning: api: a package in S3 inst"),
    ],
)
def test_a_setting_that_the_network_rules_out_is_named(found, environment, expected):
    assert expected in found(environment)


@pytest.mark.parametrize(
    ("options", "changes", "expected"),
    [
        ("", {"files": {REQUIREMENTS: "einops==${V}"}}, "error: api: code/requirements.txt is ins"),
        ("env: {PIP_INDEX_URL: x}", {"files": {REQUIREMENTS: "einops"}}, "PIP_INDEX_URL applies"),
        (f"image: {IMAGE}", {"files": {REQUIREMENTS: "einops"}}, "warning: api: code/requirem"),
        ("", {"config": application(runtime_env={"pip": ["einops"]})}, "runtime_env.pip"),
        ("", {"config": application(runtime_env={"working_dir": "s3://a/b.zip"})}, "working_dir"),
        ("", {"config": config_with("ray_actor_options: {runtime_env: {uv: [a]}}")}, "env.uv"),
        ("", {"code": FROM_HUB.format("AutoModel.from_pretrained('a/b')")}, "deployment.py:15"),
        ("", {"code": FROM_HUB.format("pipeline('ner', model='a/b')")}, "under `weights`"),
    ],
)
def test_a_package_that_downloads_at_boot_is_named_only_under_isolation(
    found, options, changes, expected
):
    assert expected in found(isolated(options), **changes)
    assert "needs-network" not in found(service_with(options), **changes)


@pytest.mark.parametrize(
    ("environment", "changes"),
    [
        (service_with("in_vpc: true\nsecrets: {A: b}") + VPC, {}),
        (service_with("in_vpc: false") + VPC, {}),
        (isolated() + VPC, {}),
        (isolated("in_vpc: true") + VPC, {"files": {REQUIREMENTS: "einops"}}),
        (isolated(), {"config": application(runtime_env={"env_vars": {"A": "https://a"}})}),
        (
            isolated(),
            {"code": FROM_HUB.format("A.from_pretrained('m')"), "files": {"m/config.json": "{}"}},
        ),
    ],
)
def test_what_works_draws_no_finding(found, environment, changes):
    assert found(environment, **changes) == ""


@pytest.mark.parametrize(
    ("llm", "fetched"),
    [
        ("model: Qwen/Qwen2.5-7B-Instruct", "Qwen/Qwen2.5-7B-Instruct"),
        ("model: s3://models/qwen/", "s3://models/qwen/"),
        ("model: $RAYDOCK_WEIGHTS/model\nlora: org/adapter", "org/adapter"),
        ("model: $RAYDOCK_WEIGHTS/model", None),
        ("model: packed", None),
    ],
)
def test_an_isolated_llm_must_come_from_weights_or_its_package(found, llm, fetched):
    environment = isolated("weights: {model: s3://models/qwen/}").replace("m5", "g6")
    files = {"llm.yaml": llm, "packed/config.json": "{}"}
    shown = found(environment, config=None, code=None, files=files)
    assert (f"error: api: {fetched} is downloaded at boot" in shown) == bool(fetched)
    assert shown.count("[needs-network]") == bool(fetched)


@pytest.mark.parametrize("config", ["a: [", "applications: 3", "applications: [{deployments: 3}]"])
def test_a_broken_package_gets_its_own_error_under_isolation(found, config):
    assert "config.yaml:1: error" in found(isolated(), config=config)

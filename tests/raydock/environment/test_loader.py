import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from raydock.environment.loader import load_environment
from raydock.environment.schema import json_schema
from raydock_runtime.findings import RaydockError
from tests.samples import BROKEN, ENVIRONMENT, SAVED, service_with

CHECKOUT = Path(__file__).parents[3]


def refusal(name="dev"):
    with pytest.raises(RaydockError) as caught:
        load_environment(name)
    return caught.value


def test_a_name_is_found_from_any_folder_of_the_project(project, monkeypatch):
    root = project()
    monkeypatch.chdir(root / "model")
    environment = load_environment("dev")
    assert (environment.name, environment.root) == ("dev", root)
    assert environment.package_path(environment.services["api"]) == root / "model"


def test_a_path_gives_its_stem_as_the_name_and_keeps_the_projects_root(project, write):
    root = project()
    write({"elsewhere/staging.yml": ENVIRONMENT})
    environment = load_environment("elsewhere/staging.yml")
    assert (environment.name, environment.root) == ("staging", root)


def test_a_mistyped_name_gets_the_nearest(project):
    project()
    assert "Did you mean dev?" in str(refusal("Devv"))


def test_two_files_of_one_name_are_refused(project, write):
    project()
    write({"environments/dev.yml": ENVIRONMENT})
    assert "Delete or rename one" in str(refusal())


def test_a_file_name_that_aws_would_refuse_is_reported_for_the_file(project, write):
    project()
    write({"environments/my_env.yaml": ENVIRONMENT})
    assert "Rename the file." in str(refusal("my_env"))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (ENVIRONMENT.replace("instance_type", "instance-type"), 6, "Did you mean instance_type?"),
        (ENVIRONMENT.replace("instance_type", "InstanceType"), 6, "Did you mean instance_type?"),
        (ENVIRONMENT.replace("target", "targte"), 5, "Did you mean target?"),
        (ENVIRONMENT.replace("sagemaker", "SageMaker"), 5, "Did you mean sagemaker?"),
        (ENVIRONMENT.replace("    target: sagemaker\n", ""), 3, "services.api.target is missing"),
        (ENVIRONMENT.replace("region: us-west-2\n", ""), None, "region is missing"),
        (ENVIRONMENT.replace("us-west-2", "Oregon"), 1, "a region, such as us-west-2"),
        (ENVIRONMENT.replace("api:", "my_api:"), 3, "a name that AWS accepts"),
        (service_with("mode: asynch"), 7, "Did you mean async?"),
        (service_with("instances: {min: 3, max: 2}"), 7, "min (3) is above max (2)"),
        (service_with("instances: {min: 1, maxx: 2}"), 7, "Did you mean max?"),
        (service_with("max: 2"), 7, "Move it under services.api.instances."),
        (service_with("account: '111122223333'"), 7, "Move it to the top level."),
        (service_with("disk_gb: 200"), 7, "it is for `target: ec2` only"),
        (service_with("env: [A=1]"), 7, "`key: value` lines"),
        (service_with("env:\n  A:"), 8, "services.api.env.A cannot be empty"),
        (service_with("env:\n  A: \u201c1\u201d"), 8, "error: this line has a curly quote"),
        (service_with("startup_timeout: 15m"), 7, "cannot be '15m'"),
        ("log_retention_days: 31\n" + ENVIRONMENT, 1, "30"),
    ],
)
def test_a_mistake_is_one_finding_with_its_line_and_the_nearest_fix(project, text, line, words):
    root = project(text)
    [finding] = refusal().findings
    assert (finding.path, finding.line) == (root / "environments/dev.yaml", line)
    assert words in str(finding)


def test_all_mistakes_are_reported_at_once_in_order(project):
    project("projet: x\n" + service_with("mode: batch\ncpu_onl: true"))
    assert [finding.line for finding in refusal().findings] == [1, 8, 9]


def test_text_that_yaml_would_take_for_a_number_or_a_boolean_stays_as_typed(project):
    variables = "env: {VERSION: 1.10, MODE: 0755, COUNTRY: NO, AT: 12:30, DAY: 2026-01-02, B: true}"
    project("account: 012345670123\n" + service_with(variables))
    environment = load_environment("dev")
    assert environment.account == "012345670123"
    assert list(environment.services["api"].env.values()) == (
        ["1.10", "0755", "NO", "12:30", "2026-01-02", "true"]
    )


def test_a_section_with_every_line_commented_out_is_empty(project):
    project(service_with("env:\n  # A: 1") + "jobs:\n")
    environment = load_environment("dev")
    assert (environment.services["api"].env, environment.jobs) == ({}, {})


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_an_environment_means_the_same_however_it_is_saved(project, save):
    project()
    clean = load_environment("dev")
    project(save(ENVIRONMENT))
    assert load_environment("dev") == clean


@pytest.mark.parametrize(("save", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_environment_gets_a_message_that_names_the_cause(project, save, cause):
    project(save(ENVIRONMENT))
    assert cause in str(refusal())


def test_the_published_schema_is_current():
    assert (CHECKOUT / "docs/environment.schema.json").read_text() == json_schema(), (
        "Run: python -m raydock.environment.schema > docs/environment.schema.json"
    )


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("environments/*.yaml")), ids=lambda p: p.name)
def test_the_schema_accepts_the_projects_own_environments(path):
    jsonschema.validate(yaml.safe_load(path.read_text()), json.loads(json_schema()))


@pytest.mark.parametrize(
    "text",
    [
        service_with("cpu_onl: true"),
        service_with("disk_gb: 200"),
        ENVIRONMENT.replace("    target: sagemaker\n", ""),
    ],
)
def test_the_schema_refuses_what_the_loader_refuses(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), json.loads(json_schema()))

import json
import textwrap
from pathlib import Path
from typing import get_args

import jsonschema
import pytest
import yaml

from raydock.checks import check_environment
from raydock.environment import Ec2Service, EnvironmentFile, Job, SageMakerService
from raydock.environment.loader import load_environment
from raydock.environment.schema import json_schema
from raydock_runtime.findings import RaydockError

DEV = """\
region: us-west-2
account: 011122223333
alarm_emails: [a@example.com, b@example.com]
request_retention_days: 7
services:
  api:
    package: model
    target: sagemaker
    instance_type: ml.m5.xlarge
    instances: {min: 1, max: 2}
    env: {VERSION: 1.10, DEBUG: 1}
  extra:
    package: model
    target: ec2
    instance_type: m5.xlarge
"""


@pytest.fixture
def prod(project, write):
    def prod(text, dev=DEV, base="dev", **others):
        project(dev)
        files = {"prod": f"extends: {base}\n{textwrap.dedent(text)}", **others}
        write({f"{name}.yaml": content for name, content in files.items()}, "environments")
        return load_environment("prod")

    return prod


def places(findings):
    return [(finding.path.name, finding.line, str(finding.code)) for finding in findings]


def test_mappings_merge_and_other_values_replace(prod):
    environment = prod("""
        alarm_emails: [c@example.com]
        services:
          api: {instances: {max: 6}, env: {RATE: 0.50}}
    """)
    api = environment.services["api"]
    assert (environment.stack_name("api"), environment.account) == (
        "raydock-prod-api",
        "011122223333",
    )
    assert environment.alarm_emails == ("c@example.com",)
    assert (api.instances.min, api.instances.max) == (1, 6)
    assert api.env == {"VERSION": "1.10", "DEBUG": "1", "RATE": "0.50"}
    assert list(environment.services) == ["api", "extra"]


def test_null_removes_a_key_unless_it_is_a_value_there(prod):
    environment = prod("""
        request_retention_days: null
        services:
          extra: null
          api: {instances: ~, env: {DEBUG: null}}
    """)
    [api] = environment.services.values()
    assert (api.env, api.instances.max) == ({"VERSION": "1.10"}, 1)
    assert environment.request_retention_days is None


def test_no_other_key_takes_null_as_a_value_besides_its_default():
    assert [
        key
        for model in (EnvironmentFile, SageMakerService, Ec2Service, Job)
        for key, field in model.model_fields.items()
        if type(None) in get_args(field.annotation) and field.default is not None
    ] == ["request_retention_days"]


@pytest.mark.parametrize(
    "text", ["services:", "account:", "services:\n  api:", "services: {api: {env: {VERSION: }}}"]
)
def test_a_key_with_nothing_after_it_changes_nothing(prod, text):
    environment, dev = prod(text), load_environment("dev")
    assert (environment.services, environment.account) == (dev.services, dev.account)


@pytest.mark.parametrize("base", ["shared/base", "shared/base.yaml", "./shared/../shared/base"])
def test_each_path_of_a_chain_starts_at_its_own_files_folder(prod, base):
    others = {"shared/base": "\ufeffextends: ../dev\r\ntags: {team: ml}\r\n"}
    environment = prod("tags: {stage: prod}", base=base, **others)
    assert environment.tags == {"team": "ml", "stage": "prod"}
    assert environment.package_path(environment.services["api"]) == Path("model").absolute()


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("services: {api: {env: {A: b}}}", "instances", "instance", ("dev.yaml", 10)),
        ("services:\n  api:\n    instance: 2", "", "", ("prod.yaml", 4)),
        ("services: {api: {instances: {max: 3}}}", "min: 1", "min: x", ("dev.yaml", 10)),
        ("services:\n  api:\n    instances: {max: x}", "", "", ("prod.yaml", 4)),
        ("services:\n  api:\n    package: null", "", "", ("prod.yaml", 4)),
        ("services:\n  new: {target: ec2, package: model}", "", "", ("prod.yaml", 3)),
        ("services:\n  apii: null", "", "", ("prod.yaml", 3)),
        ("\nalarm_emails: [nobody]", "", "", ("prod.yaml", 2)),
        ("region:", "us-west-2", "oregon", ("dev.yaml", 1)),
        ("", "services:", "region: us-west-2\nservices:", ("dev.yaml", 5)),
        ("", "    package", "\tpackage", ("dev.yaml", 7)),
    ],
)
def test_a_mistake_has_the_file_and_line_that_made_it(prod, text, old, new, expected):
    with pytest.raises(RaydockError) as caught:
        prod(text.lstrip("\n"), DEV.replace(old, new, 1))
    assert [place[:2] for place in places(caught.value.findings)] == [expected]


def test_the_checks_findings_have_the_file_and_line_too(prod):
    key = "arn:aws:kms:us-west-2:011122223333:key/" + "a" * 32
    dev = DEV.replace("ml.m5.xlarge", "ml.m5.xlarg") + f"kms_key: {key}\n"
    dev += "jobs:\n  nightly: {package: gone, instance_type: m5.xlarge}\n"
    environment = prod("services:\n  api: {env: {A: b}}\n  extra:\n    package: gone", dev)
    assert places(check_environment(environment)) == [
        ("dev.yaml", 9, "unknown-instance-type"),
        ("dev.yaml", 16, "policy-needed"),
        ("dev.yaml", 18, "missing-package"),
        ("prod.yaml", 5, "missing-package"),
    ]


def test_no_check_reads_an_environments_file_without_what_it_extends():
    checks = Path(__file__).parents[3].glob("raydock/checks/**/*.py")
    assert [path.name for path in checks if "environment.path" in path.read_text()] == [
        "problems.py"
    ]


@pytest.mark.parametrize(
    ("base", "others", "file", "expected"),
    [
        ("devv", {}, "prod.yaml", "Did you mean dev?"),
        ("environments/dev.yaml", {}, "prod.yaml", "starts at this file's folder"),
        ("a" * 300, {}, "prod.yaml", "to extend"),
        ("[dev, other]", {}, "prod.yaml", "takes one name or path"),
        ("prod", {}, "prod.yaml", "prod.yaml extends prod.yaml"),
        ("a", {"a": "extends: prod"}, "a.yaml", "prod.yaml extends a.yaml extends prod.yaml"),
        ("f0", {f"f{n}": f"extends: f{n + 1}" for n in range(16)}, "f14.yaml", "over 16 files"),
    ],
)
def test_a_bad_extends_is_refused_at_its_line(prod, base, others, file, expected):
    with pytest.raises(RaydockError) as caught:
        prod("", base=base, **others)
    [finding] = caught.value.findings
    assert (finding.path.name, finding.line) == (file, 1)
    assert expected in str(finding)


def test_the_schema_takes_part_of_a_service_only_beside_extends():
    validator = jsonschema.Draft202012Validator(json.loads(json_schema()))
    part = yaml.safe_load("services: {api: {instances: 2}, extra: null}")
    assert validator.is_valid(part | {"extends": "dev"})
    assert not validator.is_valid(part | {"region": "us-west-2"})
    assert not validator.is_valid({"extends": "dev", "servises": {}})

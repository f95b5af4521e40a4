import ast
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from raydock.preflight.engine import check_engine
from raydock.preflight.inquiry import iam_action
from tests.entries import endpoint
from tests.raydock.preflight.asking import ACCOUNT, found, inquiry_of, said
from tests.raydock.stubs import DENIED, session
from tests.raydock.terminal import raydock
from tests.samples import ENVIRONMENT

ROOT = Path(__file__).parents[3]
PAGE = ROOT / "docs/preflight.md"
IMAGE = f"{ACCOUNT}.dkr.ecr.us-west-2.amazonaws.com/models:v1"


@pytest.fixture
def signed_in(stubs, engine, monkeypatch):
    engine()
    account = SimpleNamespace(id="111122223333", session=None)
    monkeypatch.setattr("raydock.preflight.Account", lambda _: account)
    monkeypatch.setattr("raydock.preflight.Clients", lambda _: stubs)


def test_without_credentials_it_says_so_in_a_line(project, no_credentials):
    project()
    shown = raydock("preflight")
    assert (shown.status, shown.text, shown.err.count("\n")) == (1, "", 1)
    assert "found no AWS credentials. Set AWS_PROFILE" in shown.err
    report = json.loads(raydock("preflight", "--json").out)
    assert (report["ok"], report["findings"][0]["code"]) == (False, "not-signed-in")


@pytest.mark.slow
def test_another_accounts_credentials_are_refused(project, aws):
    project(f'account: "111122223333"\n{ENVIRONMENT}')
    shown = raydock("preflight")
    assert (shown.status, f"these credentials are for {ACCOUNT}" in shown.err) == (1, True)


def test_a_new_account_gets_the_report_in_the_docs(stubs, signed_in, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "engine").rename(tmp_path / "docker")
    monkeypatch.delenv("CDK_DOCKER")
    stubs.reply("ssm", "get_parameter", "ParameterNotFound")
    stubs.reply("cloudformation", "describe_stacks", {"Stacks": []})
    stubs.reply("sagemaker", "describe_endpoint", "ValidationException: Could not find endpoint")
    for _ in range(2):
        stubs.reply("logs", "describe_log_groups", {"logGroups": []})
    metric = {"MetricNamespace": "AWS/Usage", "MetricName": "ResourceCount", "MetricDimensions": {}}
    for value in (0, 20, 8, 5):
        quota = {"Value": value, "UsageMetric": metric}
        stubs.reply("service-quotas", "get_service_quota", {"Quota": quota})
    for _ in range(3):
        stubs.reply("cloudwatch", "get_metric_statistics", {"Datapoints": []})
    zones = [f"usw2-az{number}" for number in "1234"]
    offers = [{"InstanceType": "g5.xlarge", "Location": zone} for zone in zones]
    stubs.reply("ec2", "describe_vpcs", "UnauthorizedOperation")
    stubs.reply(
        "ec2", "describe_availability_zones", {"AvailabilityZones": [{"ZoneId": z} for z in zones]}
    )
    stubs.reply("ec2", "describe_instance_type_offerings", {"InstanceTypeOfferings": offers})
    shown = raydock("preflight", "prod")
    assert shown.status == 1
    assert (
        shown.text == re.search(r"\$ raydock preflight prod\n(.*?)```", PAGE.read_text(), re.S)[1]
    )


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--strict"], 1)])
def test_what_is_denied_is_unknown_and_fails_only_a_strict_run(
    stubs, signed_in, project, write, flags, status
):
    project("extends: base")
    write({"environments/base.yaml": ENVIRONMENT.replace("m5", "g5")})
    stubs.reply("ssm", "get_parameter", DENIED)
    stubs.reply("cloudformation", "describe_stacks", "AccessDenied")
    for _ in range(2):
        stubs.reply("service-quotas", "get_service_quota", DENIED)
    shown = raydock("preflight", "--json", *flags)
    report = json.loads(shown.out)
    assert (shown.status, report["ok"], len(report["passed"])) == (status, not status, 1)
    assert [row["severity"] for row in report["findings"]] == ["unknown"] * 4
    last = report["findings"][-1]
    assert (last["file"], last["line"]) == ("environments/base.yaml", 6)
    assert last["remedy"] == "Allow servicequotas:GetServiceQuota for these credentials."


def test_the_docs_policy_allows_exactly_the_calls_that_are_made_and_all_only_read():
    calls = {
        iam_action(node.args[0].value, node.args[1].value)
        for path in ROOT.glob("raydock/preflight/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and re.search(r"\b(ask|pages)$", ast.unparse(node.func))
    }
    policy = json.loads(re.search(r"```json\n(.*?)```", PAGE.read_text(), re.S)[1])
    # DescribeStacks needs it too, when it names no stack.
    assert set(policy["Statement"][0]["Action"]) == calls | {"cloudformation:ListStacks"}
    assert [call for call in calls if not re.search(":(Describe|Get|List|BatchGet)", call)] == []
    assert [call for call in calls if "SecretValue" in call] == []


def test_an_iam_action_is_spelt_as_aws_spells_the_call():
    operations = session().client("service-quotas").meta.method_to_api_mapping
    for call in ("get_aws_default_service_quota", "list_aws_default_service_quotas"):
        assert iam_action("service-quotas", call) == f"servicequotas:{operations[call]}"


def test_an_engine_must_be_installed_and_running_unless_nothing_is_built(engine, monkeypatch):
    def checked(service, **keys):
        check_engine(inquiry := inquiry_of(None, service, **keys))
        return inquiry

    engine("echo Cannot connect to the daemon >&2; exit 1")
    assert "does not answer: Cannot connect to the daemon" in said(checked(endpoint()))
    monkeypatch.setenv("CDK_DOCKER", "no-such-engine")
    assert found(checked(endpoint())) == ["error no-container-engine"]
    assert found(checked(endpoint(image=IMAGE))) == []
    assert found(checked(endpoint(), build="codebuild")) == []
    assert found(checked(endpoint(image=IMAGE), images=["serve-ml-cpu"])) == [
        "error no-container-engine"
    ]

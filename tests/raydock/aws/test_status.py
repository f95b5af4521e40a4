import json

import boto3
import pytest
from botocore.stub import Stubber
from moto.sagemaker.models import FakeEndpoint

from raydock.aws import status
from raydock.aws.account import Account
from raydock.client.targets import resolve
from raydock.environment.loader import load_environment
from tests.raydock.account import deploy, endpoint, hosts
from tests.raydock.terminal import raydock

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("deployed", "project")]


@pytest.fixture(scope="module")
def deployed(aws):
    # moto would otherwise make up an endpoint's name.
    patch = pytest.MonkeyPatch()
    patch.setattr(FakeEndpoint, "cloudformation_name_type", lambda: "EndpointName")
    deploy("foundation")
    deploy("hello", endpoint("shop-dev-hello", 2))
    deploy("queued", endpoint("shop-dev-queued", 0))
    deploy("host", hosts("shop-dev-host", 1), AutoScalingGroup="shop-dev-host", PortForward="ssm")
    deploy("fleet", Url="https://chat.example.com", PortForward="ssm")
    deploy("retired", endpoint("shop-dev-retired", 1))
    deploy("removed", endpoint("shop-dev-removed", 1))
    boto3.client("sagemaker").delete_endpoint(EndpointName="shop-dev-removed")
    deploy("hello", endpoint("shop-dev-eu-hello", 1), environment="dev-eu")
    patch.undo()


@pytest.fixture
def stacks():
    return {s["name"]: s for s in json.loads(raydock("status", "--json").out)["stacks"]}


def test_endpoints_and_hosts_are_listed_with_their_state():
    text = raydock("status", "dev").text
    assert "endpoint shop-dev-hello: InService, 2 x ml.m5.large" in text
    assert ": InService, Healthy, m5.large" in text
    assert "shop-dev-later  not deployed" in text


def test_a_service_with_a_domain_is_shown_and_called_at_its_https_url(stacks):
    assert stacks["shop-dev-fleet"]["url"] == "https://chat.example.com"
    assert "\n  https://chat.example.com\n" in raydock("status").text
    assert "'https://chat.example.com'" in repr(resolve("fleet", "{}", "dev")[0])


def test_only_what_has_instances_is_said_to_bill():
    last = raydock("status").text.splitlines()[-1]
    assert last == "Billing by the hour: shop-dev-hello, shop-dev-host, shop-dev-retired"


def test_a_stack_that_left_the_file_comes_with_the_command_that_deletes_it(stacks):
    removed = [name for name, stack in stacks.items() if not stack["in_file"]]
    assert removed == ["shop-dev-removed", "shop-dev-retired"]
    assert "delete-stack --stack-name shop-dev-retired --region us-west-2" in raydock("status").text


def test_an_environment_whose_name_starts_alike_is_not_listed(stacks):
    assert "shop-dev-eu-hello" not in stacks


def test_an_endpoint_that_was_deleted_by_hand_is_said_to_be(stacks):
    [resource] = stacks["shop-dev-removed"]["resources"]
    assert resource["state"] == "deleted outside CloudFormation"


def test_active_jobs_a_load_balancer_and_a_nat_gateway_bill(monkeypatch):
    account = Account(load_environment("dev"))
    clients = {name: account.client(name) for name in ("cloudformation", "batch")}
    monkeypatch.setattr(account, "stacks", lambda: {"job": {"StackName": "s", "StackStatus": "X"}})
    monkeypatch.setattr(account, "client", clients.get)
    resources = {
        "Batch::JobQueue": "arn:aws:batch:us-west-2:1:job-queue/nightly",
        "ElasticLoadBalancingV2::LoadBalancer": "arn:aws:elb:us-west-2:1:loadbalancer/app/fleet/1f",
        "EC2::NatGateway": "nat-0abc",
    }
    listed = [
        {
            "LogicalResourceId": "Id",
            "PhysicalResourceId": physical,
            "ResourceType": f"AWS::{kind}",
            "ResourceStatus": "CREATE_COMPLETE",
            "LastUpdatedTimestamp": "2026-01-01",
        }
        for kind, physical in resources.items()
    ]
    with Stubber(clients["cloudformation"]) as stack, Stubber(clients["batch"]) as batch:
        stack.add_response("list_stack_resources", {"StackResourceSummaries": listed})
        for state in status.ACTIVE_JOB_STATES:
            jobs = [{"jobId": "1", "jobName": "a"}] * {"RUNNABLE": 1, "RUNNING": 2}.get(state, 0)
            batch.add_response("list_jobs", {"jobSummaryList": jobs})
        found = status.read_status(account)[-1].resources
    assert [(r.name, r.state, r.billing) for r in found] == [
        ("nightly", "1 runnable, 2 running", True),
        ("fleet", "provisioned", True),
        ("nat-0abc", "provisioned", True),
    ]


@pytest.mark.parametrize(
    ("addresses", "key"), [("10.0.0.0/8", "PrivateIpAddress"), ("0.0.0.0/0", "PublicIpAddress")]
)
def test_a_host_is_called_at_the_address_that_allow_from_can_reach(project, addresses, key):
    file = project / "environments/dev.yaml"
    file.write_text(file.read_text().replace("  host: {", f"  host: {{allow_from: [{addresses}], "))
    [reservation] = boto3.client("ec2").describe_instances()["Reservations"]
    target, _ = resolve("host", "{}", "dev")
    assert target.address == f"http://{reservation['Instances'][0][key]}:8000/"


@pytest.mark.parametrize("command", [["status"], ["invoke", "hello"], ["load", "hello"]])
def test_missing_credentials_get_one_line_and_a_remedy(command, monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(variable, str(tmp_path / "absent"))
    *_, headline, remedy = raydock(*command).err.splitlines()
    assert headline == "error: found no AWS credentials"
    assert "AWS_PROFILE" in remedy

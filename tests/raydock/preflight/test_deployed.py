from collections import Counter

import pytest

from raydock.preflight.deployed import check_bootstrap, check_stacks
from tests.entries import endpoint, hosts
from tests.raydock.preflight.asking import found, inquiry_of, said
from tests.raydock.stubs import DENIED, THROTTLED

NAME, WHEN, M5 = "raydock-dev-api", "2026-01-01", "ml.m5.xlarge"
ARN = f"arn:aws:sagemaker:us-west-2:123456789012:endpoint/{NAME}"
NO_ENDPOINT = f"ValidationException: Could not find endpoint {NAME}"
TO_ZERO = {"min": 0, "max": 2}
NETWORK = {"Subnets": ["subnet-0abc1234"], "SecurityGroupIds": ["sg-0abc1234"]}
QUEUE = {"AsyncInferenceConfig": {"OutputConfig": {}}}


@pytest.mark.parametrize(
    ("reply", "findings"),
    [
        ({"Parameter": {"Value": "30"}}, []),
        ({"Parameter": {"Value": "5"}}, ["error not-bootstrapped"]),
        ("ParameterNotFound", ["error not-bootstrapped"]),
        (DENIED, ["warning no-answer"]),
    ],
)
def test_the_bootstrap_must_be_there_and_new_enough(stubs, reply, findings):
    stubs.reply("ssm", "get_parameter", reply)
    check_bootstrap(inquiry := inquiry_of(stubs))
    assert (found(inquiry), bool(inquiry.passed)) == (findings, not findings)


def has_stack(stubs, status="UPDATE_COMPLETE", **outputs):
    """On a second page, after another project's."""
    other = {"StackName": "other", "CreationTime": WHEN, "StackStatus": "DELETE_FAILED"}
    given = [{"OutputKey": key, "OutputValue": value} for key, value in outputs.items()]
    ours = other | {"StackName": NAME, "StackStatus": status, "Outputs": given}
    stubs.reply("cloudformation", "describe_stacks", {"Stacks": [other], "NextToken": "2"})
    stubs.reply("cloudformation", "describe_stacks", {"Stacks": [ours]})


def described(status="InService", **summary):
    return {
        **{"EndpointName": NAME, "EndpointArn": ARN, "EndpointConfigName": "config"},
        **{"EndpointStatus": status, "CreationTime": WHEN, "LastModifiedTime": WHEN},
        "ProductionVariants": [{"VariantName": "main", "CurrentInstanceCount": 3, **summary}],
    }


def has_endpoint(stubs, variant=None, summary=None, *, component=False, **config):
    has_stack(stubs, EndpointName=NAME)
    stubs.reply("sagemaker", "describe_endpoint", described(**summary or {}))
    variant = {"VariantName": "main", **(variant or {"InstanceType": M5})}
    variant |= {} if component else {"ModelName": "model"}
    config |= {"EndpointConfigName": "config", "EndpointConfigArn": ARN, "CreationTime": WHEN}
    stubs.reply("sagemaker", "describe_endpoint_config", config | {"ProductionVariants": [variant]})


def checked(stubs, service):
    inquiry = inquiry_of(stubs, service)
    return inquiry, check_stacks(inquiry)


@pytest.mark.parametrize(
    ("deployed", "service"),
    [
        (QUEUE, endpoint()),
        ({}, endpoint(mode="async")),
        ({}, endpoint(instances=TO_ZERO)),
        ({"component": True}, endpoint()),
        ({"component": True}, endpoint("ml.m5.large", instances=TO_ZERO)),
        ({"component": True}, endpoint(instances=TO_ZERO, fallback_types=["ml.m5.large"])),
        ({"component": True, "VpcConfig": NETWORK}, endpoint(instances=TO_ZERO)),
        ({"component": True}, endpoint(instances=TO_ZERO, network_isolation=True)),
    ],
)
def test_a_change_of_kind_needs_a_destroy_first(stubs, deployed, service):
    has_endpoint(stubs, **deployed)
    inquiry, _ = checked(stubs, service)
    assert found(inquiry) == ["error needs-two-steps"]
    assert f"npx cdk destroy -c env=dev {NAME}" in said(inquiry)


@pytest.mark.parametrize(
    ("deployed", "service"),
    [
        ({}, endpoint(instances=2)),
        (QUEUE, endpoint(mode="async", instances=TO_ZERO)),
        ({"component": True}, endpoint(instances=TO_ZERO)),
    ],
)
def test_an_endpoint_of_the_same_kind_can_be_updated_and_its_instances_are_counted(
    stubs, deployed, service
):
    has_endpoint(stubs, **deployed)
    inquiry, running = checked(stubs, service)
    assert (found(inquiry), inquiry.passed) == ([], [f"the stack {NAME} can be updated"])
    assert running.stacks == {"api": Counter({(M5, False): 3})}


def test_instances_are_counted_by_pool(stubs):
    types = [{"InstanceType": "ml.m5.large", "Priority": 2}, {"InstanceType": M5, "Priority": 1}]
    counts = [
        {"InstanceType": t["InstanceType"], "CurrentInstanceCount": t["Priority"]} for t in types
    ]
    has_endpoint(stubs, {"InstancePools": types}, {"InstancePools": counts})
    inquiry, running = checked(stubs, endpoint(fallback_types=["ml.m5.large"]))
    assert (found(inquiry), running.stacks["api"]) == (
        [],
        {(M5, False): 1, ("ml.m5.large", False): 2},
    )


@pytest.mark.parametrize("scaling", [False, True])
def test_a_new_type_takes_two_deploys_only_while_the_deployed_endpoint_scales(stubs, scaling):
    has_endpoint(stubs)
    resource = f"endpoint/{NAME}/variant/main"
    target = {
        **{"ServiceNamespace": "sagemaker", "ResourceId": resource, "RoleARN": ARN},
        **{"MinCapacity": 1, "MaxCapacity": 2, "CreationTime": WHEN},
        "ScalableDimension": "sagemaker:variant:DesiredInstanceCount",
    }
    asked = {"ServiceNamespace": "sagemaker", "ResourceIds": [resource]}
    targets = {"ScalableTargets": [target] * scaling}
    stubs.reply("application-autoscaling", "describe_scalable_targets", targets, asked)
    assert found(checked(stubs, endpoint("ml.g5.xlarge"))[0]) == ["error needs-two-steps"] * scaling


@pytest.mark.parametrize("reply", [described("Failed"), NO_ENDPOINT])
def test_a_failed_or_deleted_endpoint_cannot_be_updated(stubs, reply):
    has_stack(stubs, EndpointName=NAME)
    stubs.reply("sagemaker", "describe_endpoint", reply)
    assert found(checked(stubs, endpoint())[0]) == ["error stack-not-ready"]


@pytest.mark.parametrize(
    ("status", "remedy"),
    [
        ("UPDATE_IN_PROGRESS", "Let it finish"),
        ("UPDATE_ROLLBACK_FAILED", "continue-update-rollback"),
    ],
)
def test_a_busy_or_stuck_stack_is_an_error_and_its_hosts_still_count(stubs, status, remedy):
    has_stack(stubs, status, AutoScalingGroup="group")
    host = {"InstanceType": "g5.xlarge", "InstanceLifecycle": "spot"}
    stubs.reply("ec2", "describe_instances", {"Reservations": [{"Instances": [host, host]}]})
    inquiry, running = checked(stubs, hosts())
    assert (found(inquiry), remedy in said(inquiry)) == (["error stack-not-ready"], True)
    assert running.stacks["api"] == {("g5.xlarge", True): 2}


@pytest.mark.parametrize("taken", [False, True])
def test_a_first_deploy_needs_its_names_to_be_free(stubs, taken):
    has_stack(stubs, "ROLLBACK_COMPLETE")
    stubs.reply("sagemaker", "describe_endpoint", described() if taken else NO_ENDPOINT)
    group = f"/aws/sagemaker/Endpoints/{NAME}{'' if taken else '-2'}"
    stubs.reply("logs", "describe_log_groups", {"logGroups": [{"logGroupName": group}]})
    inquiry, running = checked(stubs, endpoint())
    assert (found(inquiry), running.is_new("api")) == (["error name-taken"] * 2 * taken, True)


@pytest.mark.parametrize("refusal", [DENIED, THROTTLED])
@pytest.mark.parametrize("listed", [False, True])
def test_a_stack_that_cannot_be_read_is_neither_new_nor_passed(stubs, refusal, listed):
    if listed:
        has_stack(stubs, EndpointName=NAME)
    stubs.reply(
        *(("sagemaker", "describe_endpoint") if listed else ("cloudformation", "describe_stacks")),
        refusal,
    )
    inquiry, running = checked(stubs, endpoint())
    assert (found(inquiry), inquiry.passed) == (["warning no-answer"], [])
    assert "api" in running.unknown

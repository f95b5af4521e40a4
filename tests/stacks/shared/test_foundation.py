import json

import pytest

from raydock.local.rehearsal.assembly import text
from tests.entries import endpoint, hosts
from tests.stacks.synthesis import outputs_of, synthesised

VPC = {"id": "vpc-0abc12345", "subnets": ["subnet-0aaa11111", "subnet-0bbb22222"]}


def test_the_bucket_is_encrypted_private_versioned_and_tls_only(assembly):
    stack = assembly["foundation"]
    bucket = stack.properties("S3::Bucket")
    assert bucket["BucketEncryption"]["ServerSideEncryptionConfiguration"]
    assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4
    assert bucket["VersioningConfiguration"] == {"Status": "Enabled"}
    [rule] = stack.properties("S3::BucketPolicy")["PolicyDocument"]["Statement"]
    assert (rule["Effect"], rule["Condition"]) == (
        "Deny",
        {"Bool": {"aws:SecureTransport": "false"}},
    )


def test_the_logical_ids_of_what_holds_state_never_change(assembly):
    """CloudFormation deletes a resource whose logical ID changes, or collides with its name."""

    def ids(stack, type_name):
        return [id for id, _ in assembly[stack].resources(type_name)]

    assert ids("foundation", "S3::Bucket") == ["Bucket83908E77"]
    assert ids("foundation", "SNS::Topic") == ["Alarms04B5A0BF"]
    assert ids("foundation", "Logs::LogGroup")[0] == "LogscpuLogGroupA5068335"
    assert ids("network", "EC2::VPC") == ["Vpc"]
    assert ids("network", "EC2::Subnet") == [f"PublicSubnet{n}" for n in (1, 2, 3, 4)]
    assert ids("gpu", "SageMaker::Endpoint") == ["ServiceEndpoint4A715D17"]
    assert ids("gpu", "ApplicationAutoScaling::ScalableTarget") == ["ServiceScalingTargetBAB5DD4A"]
    assert ids("gpu", "CloudWatch::Dashboard") == ["ServiceMonitoringDashboard8AA91138"]
    assert ids("fleet", "AutoScaling::AutoScalingGroup") == ["ServiceGroupASG15272EA1"]
    assert ids("fleet", "ElasticLoadBalancingV2::LoadBalancer") == ["ServiceBalancerF1D89B05"]


def test_a_containers_log_survives_the_rollback_of_its_stack(assembly):
    groups = assembly["foundation"].resources("Logs::LogGroup")
    declared = {group["Properties"]["LogGroupName"] for _, group in groups}
    assert "/aws/sagemaker/Endpoints/raydock-test-gpu" in declared
    for name in assembly.environment.services:
        stack = assembly[name]
        assert outputs_of(stack)["LogGroup"] in declared
        assert list(stack.resources("Logs::LogGroup")) == []
        assert "raydock-test-foundation" in stack.artifact["dependencies"]


def test_every_service_has_a_dashboard_and_alarms_on_the_foundations_topic(assembly):
    foundation = assembly["foundation"]
    [(topic_id, _)] = foundation.resources("SNS::Topic")
    for name in assembly.environment.services:
        stack = assembly[name]
        alarms = [(id, a) for id, a in stack.resources("CloudWatch::Alarm") if "Monitoring" in id]
        composites = [alarm for _, alarm in stack.resources("CloudWatch::CompositeAlarm")]
        rules = "".join(text(alarm["Properties"]["AlarmRule"]) for alarm in composites)
        alarms = [a for id, a in alarms if id not in rules] + composites
        assert len(alarms) >= 2
        assert all(topic_id in text(*alarm["Properties"]["AlarmActions"]) for alarm in alarms)
        board = stack.properties("CloudWatch::Dashboard")
        assert text(board["DashboardName"]) == outputs_of(stack)["Dashboard"]
    statements = foundation.properties("SNS::TopicPolicy")["PolicyDocument"]["Statement"]
    [allowed] = (each for each in statements if each["Effect"] == "Allow")
    assert allowed["Principal"] == {"Service": "cloudwatch.amazonaws.com"}
    assert foundation.properties("SNS::Subscription")["Endpoint"] == "oncall@example.com"


def test_nothing_blocks_a_destroy_and_only_an_unnamed_bucket_is_left(assembly):
    kept = []
    for name in ("foundation", "network", *assembly.environment.services):
        template = json.dumps(assembly[name].template)
        for blocker in ('"Export"', "Fn::ImportValue", "VpcConfig", "EC2::NetworkInterface"):
            assert blocker not in template
        resources = assembly[name].template["Resources"].values()
        kept += [each for each in resources if each.get("DeletionPolicy", "Delete") != "Delete"]
    [bucket] = kept
    assert bucket["Type"] == "AWS::S3::Bucket"
    assert "BucketName" not in bucket["Properties"]


def test_without_retain_data_the_bucket_is_emptied_and_deleted(tmp_path):
    stack = synthesised(tmp_path, retain_data=False)["foundation"]
    [(_, bucket)] = stack.resources("S3::Bucket")
    assert bucket["DeletionPolicy"] == "Delete"
    assert "Custom::S3AutoDeleteObjects" in json.dumps(stack.template)


@pytest.mark.parametrize(
    ("name", "type_name"),
    [("extras", "SageMaker::Endpoint"), ("host", "AutoScaling::AutoScalingGroup")],
)
def test_a_services_tags_win_over_the_environments(assembly, name, type_name):
    expected = {
        "owner": "platform",
        "team": "search",
        "tier": "1",
        "raydock:project": "raydock",
        "raydock:environment": "test",
        "raydock:name": name,
    }
    tags = {tag["Key"]: tag["Value"] for tag in assembly[name].properties(type_name)["Tags"]}
    assert expected.items() <= tags.items()
    assert assembly[name].artifact["properties"]["tags"] == expected


def test_an_account_in_the_file_pins_the_stacks_and_asks_for_no_look_up(assembly):
    assert assembly["host"].artifact["environment"] == "aws://111122223333/us-west-2"
    assert "missing" not in assembly.manifest


def test_hosts_get_no_nat_gateway(assembly):
    assert list(assembly["network"].resources("EC2::NatGateway")) == []


def test_endpoints_alone_get_no_network(tmp_path):
    assert "network" not in synthesised(tmp_path, services={"one": endpoint()})


def test_a_given_vpc_is_used_without_a_look_up(tmp_path):
    services = {"fleet": hosts(instances=2)}
    given = synthesised(tmp_path, account="111122223333", vpc=VPC, services=services)
    stack = given["fleet"]
    assert "network" not in given
    assert "missing" not in given.manifest
    assert stack.properties("AutoScaling::AutoScalingGroup")["VPCZoneIdentifier"] == VPC["subnets"]
    assert stack.properties("ElasticLoadBalancingV2::LoadBalancer")["Subnets"] == VPC["subnets"]
    assert stack.messages("warning") == ()

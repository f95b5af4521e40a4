import json

import pytest
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from tests.entries import KEY, endpoint
from tests.runtime.batch.jobs import write_job
from tests.stacks.security.example import example, stack_names
from tests.stacks.synthesis import assembled, listed, synthesised


def test_the_key_covers_the_bucket_the_topic_and_every_log(secure):
    stack = secure["foundation"]
    [rule] = stack.properties("S3::Bucket")["BucketEncryption"]["ServerSideEncryptionConfiguration"]
    assert rule["ServerSideEncryptionByDefault"] == {
        "SSEAlgorithm": "aws:kms",
        "KMSMasterKeyID": KEY,
    }
    assert rule["BucketKeyEnabled"] is True
    assert stack.properties("SNS::Topic")["KmsMasterKeyId"] == KEY
    assert {each["Properties"]["KmsKeyId"] for _, each in stack.resources("Logs::LogGroup")} == {
        KEY
    }


@pytest.mark.parametrize("name", ["public", "summaries"])
def test_the_key_covers_the_disks_of_hosts_and_jobs(secure, name):
    data = secure[name].properties("EC2::LaunchTemplate")["LaunchTemplateData"]
    assert [disk["Ebs"]["KmsKeyId"] for disk in data["BlockDeviceMappings"]] == [KEY]


def test_the_key_covers_stored_calls_and_an_endpoints_volume_unless_its_disk_is_local(secure):
    ebs, local = (secure[n].properties("SageMaker::EndpointConfig") for n in ("isolated", "queued"))
    assert ebs["KmsKeyId"] == ebs["DataCaptureConfig"]["KmsKeyId"] == KEY
    assert local["AsyncInferenceConfig"]["OutputConfig"]["KmsKeyId"] == KEY
    assert "KmsKeyId" not in local


def test_the_key_covers_a_clusters_token_and_a_local_disk_type_that_asks(tmp_path):
    cluster = {
        "package": str(write_job(tmp_path / "llm")),
        "instance_type": "g6.xlarge",
        "nodes": 2,
    }
    services = {"api": endpoint("ml.m5d.xlarge", kms_with_local_disk=True)}
    assembly = synthesised(tmp_path, kms_key=KEY, services=services, jobs={"cluster": cluster})
    assert assembly["api"].properties("SageMaker::EndpointConfig")["KmsKeyId"] == KEY
    assert assembly["cluster"].properties("SecretsManager::Secret")["KmsKeyId"] == KEY


def test_every_role_may_use_the_key_but_only_through_a_service(secure):
    """Each writes a log, and CloudWatch Logs refuses a writer that may not use the key."""
    for stack in map(secure.__getitem__, stack_names(secure)):
        admitted = set()
        for _, policy in stack.resources("IAM::Policy"):
            for statement in policy["Properties"]["PolicyDocument"]["Statement"]:
                if "kms:Decrypt" in listed(statement["Action"]):
                    through = statement["Condition"]["StringEquals"]["kms:ViaService"]
                    assert "logs.us-west-2.amazonaws.com" in through
                    assert statement["Resource"] == KEY
                    admitted |= {role["Ref"] for role in policy["Properties"]["Roles"]}
        assert admitted == dict(stack.resources("IAM::Role")).keys()


def test_a_deploy_says_how_to_print_the_keys_statements(secure):
    [note] = secure["foundation"].messages("info")
    assert "`raydock policy key secure`" in note


def replaced_types(before, after, name):
    """Of the resources whose create-only properties differ, by CloudFormation's own schemas."""
    old, new = (each[name].template["Resources"] for each in (before, after))
    assert old.keys() <= new.keys()
    for id, resource in old.items():
        if resource["Type"].startswith("AWS::"):
            schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema(
                "us-west-2", resource["Type"]
            ).schema
            for pointer in schema.get("createOnlyProperties", ()):
                if at(resource, pointer) != at(new[id], pointer):
                    yield resource["Type"]


def at(resource, pointer):
    value = resource.get("Properties")
    for step in pointer.split("/")[2:]:
        value = value.get(step) if isinstance(value, dict) and step != "*" else value
    return json.dumps(value, sort_keys=True)


def test_adding_the_key_and_boundary_replaces_only_the_endpoints_configs(secure, tmp_path):
    before = assembled(example(tmp_path, without=("kms_key", "permissions_boundary")))
    assert "kms:" not in json.dumps([before[name].template for name in stack_names(before)])
    replaced = {
        each for name in stack_names(secure) for each in replaced_types(before, secure, name)
    }
    assert replaced == {"AWS::SageMaker::EndpointConfig"}

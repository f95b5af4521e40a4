import json
import os
import re
import subprocess
import sys
import sysconfig
from fnmatch import fnmatchcase

import boto3
import pytest

from raydock import outputs
from raydock.local.rehearsal.assembly import text
from raydock.s3_uri import bucket_and_key
from tests.entries import endpoint, hosts, write_package
from tests.raydock.weights.stand_in_hub import SOURCE, TAKEN
from tests.stacks.synthesis import listed, permissions, synthesised


def build_of(stack):
    resources = stack.template["Resources"].items()
    [(id, run)] = [(id, each) for id, each in resources if each["Type"] == outputs.BUILD_RESOURCE]
    return id, run["Properties"]


def fetched_by(stack):
    model = stack.properties("SageMaker::Model")["PrimaryContainer"]
    return model["ModelDataSource"]["S3DataSource"]


def allowed(stack, policy, action, uri):
    [statements] = [
        each["Properties"]["PolicyDocument"]["Statement"]
        for id, each in stack.resources("IAM::Policy")
        if id.startswith(policy)
    ]
    return any(
        fnmatchcase(uri.removeprefix("s3://"), text(resource).partition(":::")[2])
        for each in statements
        if action in listed(each["Action"])
        for resource in listed(each["Resource"])
    )


def test_the_synthesised_build_puts_code_and_weights_where_the_endpoint_looks(assembly, aws, hub):
    stack = assembly["staged"]

    def deployed(value):
        return re.sub(r"\$\{\w*Bucket\w*}", "the-bucket", text(value))

    variables = {key: deployed(value) for key, value in build_of(stack)[1]["Variables"].items()}
    s3 = boto3.client("s3", region_name="us-east-1")
    assets, key = bucket_and_key(variables["PACKAGE"])
    for bucket in ("the-bucket", assets, "adapters"):
        s3.create_bucket(Bucket=bucket)
    s3.upload_file(assembly.container("staged").package, assets, key)
    s3.put_object(Bucket="adapters", Key="v1/adapter.json", Body=b"{}")
    source = stack.properties("CodeBuild::Project")["Source"]
    [command] = json.loads(source["BuildSpec"])["phases"]["build"]["commands"]
    # Without the checkout on its path, the script has only what the build is given.
    alone = {"PYTHONPATH": sysconfig.get_path("purelib"), "PYTHONDONTWRITEBYTECODE": "1"}
    hub.token = "hf_Token"
    subprocess.run(
        [sys.executable, "-S", *command.split()[1:]],
        cwd=stack.package(text(source["Location"])),
        env=os.environ | variables | alone | {"HF_TOKEN_0": hub.token},
        check=True,
    )

    fetched = fetched_by(stack)
    assert (fetched["S3DataType"], fetched["CompressionType"]) == ("S3Prefix", "None")
    prefix = bucket_and_key(deployed(fetched["S3Uri"]))[1]
    keys = {each["Key"] for each in s3.list_objects_v2(Bucket="the-bucket")["Contents"]}
    seen = {key.replace(prefix, "/opt/ml/model/") for key in keys if key.startswith(prefix)}
    weights = assembly.container("staged").variables["RAYDOCK_WEIGHTS"]
    assert seen == {
        *("/opt/ml/model/config.yaml", "/opt/ml/model/deployment.py"),
        *(f"{weights}/lora/adapter.json", *(f"{weights}/model/{path}" for path in TAKEN)),
    }
    assert {bucket_and_key(deployed(uri))[1] for uri in build_of(stack)[1]["Markers"]} <= keys
    bucket = text(fetched["S3Uri"]).removesuffix(prefix)
    for key in keys:
        assert allowed(stack, "ServiceStagingWeightsRole", "s3:PutObject", bucket + key)
        if key.startswith(prefix):
            assert allowed(stack, "ServiceRole", "s3:GetObject", bucket + key)
        assert not allowed(stack, "ServiceRole", "s3:PutObject", bucket + key)
    assert not allowed(stack, "ServiceStagingWeightsRole", "s3:PutObject", f"{bucket}async/a")


@pytest.mark.parametrize(
    ("name", "reader"),
    [("staged", "SageMaker::Model"), ("loaded", "AutoScaling::AutoScalingGroup")],
)
def test_nothing_starts_before_the_build_and_nothing_may_delete_weights(assembly, name, reader):
    stack = assembly[name]
    [(_, resource)] = stack.resources(reader)
    id, _ = build_of(stack)
    assert id in resource["DependsOn"]
    [handover] = (each for each, _ in stack.resources("IAM::Policy") if "Handover" in each)
    assert handover in stack.template["Resources"][id]["DependsOn"]
    assert [action for action in permissions(stack) if "Delete" in action] == []


@pytest.mark.parametrize(("name", "secret"), [("staged", "prod/hub"), ("loaded", "prod/staging")])
def test_codebuild_reads_the_token_itself_and_logs_where_a_rollback_leaves_it(
    assembly, name, secret
):
    project = assembly[name].properties("CodeBuild::Project")
    assert project["Environment"]["EnvironmentVariables"] == [
        {"Name": "HF_TOKEN_0", "Type": "SECRETS_MANAGER", "Value": secret}
    ]
    kept = assembly.environment.log_group_name(name)
    assert project["LogsConfig"]["CloudWatchLogs"]["GroupName"] == kept
    assert "prod/staging" not in assembly.container(name).variables.values()


def test_only_a_type_with_no_local_disk_gets_a_volume_and_only_for_weights(assembly):
    def variant(name):
        return assembly[name].properties("SageMaker::EndpointConfig")["ProductionVariants"][0]

    assert variant("staged")["VolumeSizeInGB"] == 30 + 18
    assert variant("staged")["ModelDataDownloadTimeoutInSeconds"] == 900 + 180
    assert "VolumeSizeInGB" not in variant("cpu")


def test_new_code_moves_the_endpoints_folder_but_asks_nothing_new_of_the_hub(tmp_path):
    (write_package(tmp_path / "edited") / "more.py").touch()
    weights = {"model": SOURCE}
    services = {
        "a": endpoint(weights=weights),
        "b": endpoint(weights=weights, package="edited"),
        "c": hosts(weights=weights, package="edited"),
        "d": hosts(weights={"model": "s3://models/a/"}),
    }
    assembly = synthesised(tmp_path, services=services)
    a, b, c = (json.loads(text(build_of(assembly[n])[1]["Variables"]["PLAN"])) for n in "abc")
    assert a["hub"] == b["hub"] == c["hub"]
    assert a["endpoint"]["to"].split("/")[-2] != b["endpoint"]["to"].split("/")[-2]
    assert list(build_of(assembly["c"])[1]["Variables"]) == ["PLAN"]
    assert list(assembly["d"].resources("CodeBuild::Project")) == []
    assert allowed(assembly["d"], "ServiceRole", "s3:GetObject", "s3://models/a/config.json")

"""A project, and its stacks in moto with the tags and outputs that the commands look for."""

import json

import boto3
import httpx
import pytest

from raydock import outputs
from raydock.scaffold.project import create_project

BUCKET = "shop-dev-data"
ENVIRONMENT = """\
project: shop
region: us-west-2
services:
  hello: {package: model_packages/hello, target: sagemaker, instance_type: ml.m5.large}
  queued:
    {package: model_packages/hello, target: sagemaker, instance_type: ml.m5.large, mode: async}
  host: {package: model_packages/hello, target: ec2, instance_type: m5.large}
  fleet: {package: model_packages/hello, target: ec2, instance_type: m5.large, instances: 2}
  later: {package: "s3://weights/model.tar.gz", target: sagemaker, instance_type: ml.m5.large}
"""


@pytest.fixture(scope="module")
def aws():
    """An empty account in moto, which every boto3 client is pointed at."""
    # Importing it takes seconds.
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://localhost:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", url)
        patch.setattr(boto3, "DEFAULT_SESSION", None)
        yield url
    httpx.post(f"{url}/moto-api/reset", trust_env=False)
    server.stop()


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "shop"
    create_project(folder)
    (folder / "environments/dev.yaml").write_text(ENVIRONMENT)
    monkeypatch.chdir(folder)
    return folder


def deploy(name, resources=None, environment="dev", **stack_outputs):
    stack = f"shop-{environment}-{name}"
    stack_outputs[outputs.LOG_GROUP] = f"/logs/{stack}"
    template = {
        "Resources": resources or {},
        "Outputs": {key: {"Value": value} for key, value in stack_outputs.items()},
    }
    tags = {
        outputs.PROJECT_TAG: "shop",
        outputs.ENVIRONMENT_TAG: environment,
        outputs.NAME_TAG: name,
    }
    boto3.client("cloudformation").create_stack(
        StackName=stack,
        TemplateBody=json.dumps(template),
        Tags=[{"Key": key, "Value": value} for key, value in tags.items()],
    )


def resource(kind, **properties):
    return {"Type": f"AWS::{kind}", "Properties": properties}


def endpoint(name, count):
    variant = {
        "VariantName": "main",
        "ModelName": {"Fn::GetAtt": ["Model", "ModelName"]},
        "InstanceType": "ml.m5.large",
        "InitialInstanceCount": count,
        "InitialVariantWeight": 1,
    }
    return {
        "Model": resource("SageMaker::Model", ExecutionRoleArn="role", PrimaryContainer={}),
        "Config": resource("SageMaker::EndpointConfig", ProductionVariants=[variant]),
        "Endpoint": resource(
            "SageMaker::Endpoint",
            EndpointName=name,
            EndpointConfigName={"Fn::GetAtt": ["Config", "EndpointConfigName"]},
        ),
    }


def hosts(name, count):
    [image, *_] = boto3.client("ec2").describe_images(Owners=["amazon"])["Images"]
    launch = resource(
        "AutoScaling::LaunchConfiguration", ImageId=image["ImageId"], InstanceType="m5.large"
    )
    group = resource(
        "AutoScaling::AutoScalingGroup",
        AutoScalingGroupName=name,
        AvailabilityZones=["us-west-2a"],
        LaunchConfigurationName={"Ref": "Launch"},
        MinSize=count,
        MaxSize=count,
        DesiredCapacity=count,
    )
    return {"Launch": launch, "Group": group}

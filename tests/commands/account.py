"""Stacks in moto, with the tags and outputs by which the commands know Raydock's."""

import json

import boto3

from raydock import outputs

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

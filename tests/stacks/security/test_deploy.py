"""The example, through the real CDK CLI and `raydock`, on moto."""

import json
import shutil

import boto3
import pytest
import yaml

from raydock.aws.account import Account
from raydock.environment.loader import load_environment
from tests.raydock.terminal import raydock
from tests.stacks.cdk_cli import DEPLOY, MOTO_ACCOUNT, STRONG, cdk
from tests.stacks.security.example import FILE
from tests.stacks.synthesis import CHECKOUT

pytestmark = [pytest.mark.security, pytest.mark.usefixtures("docker", "mock_account")]
ENV = "--context=env=secure"


def company_network():
    ec2 = boto3.client("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    subnets = [
        ec2.create_subnet(
            VpcId=vpc, CidrBlock=f"10.0.{number}.0/24", AvailabilityZone=f"us-west-2{zone}"
        )["Subnet"]["SubnetId"]
        for number, zone in enumerate("abab")
    ]
    return {"id": vpc, "subnets": subnets[:2], "public_subnets": subnets[2:]}


@pytest.fixture
def project(tmp_path, mock_account):
    """The example, with a VPC, key, boundary and certificate that exist in the account."""
    root = tmp_path / "project"
    (root / "environments").mkdir(parents=True)
    (root / "model_packages").symlink_to(CHECKOUT / "model_packages")
    for name in ("app.py", "cdk.json"):
        shutil.copy(CHECKOUT / name, root)
    keys = yaml.safe_load(FILE.read_text().replace("111122223333", MOTO_ACCOUNT))
    anything = {
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}],
    }
    boto3.client("iam").create_policy(PolicyName="boundary", PolicyDocument=json.dumps(anything))
    keys["kms_key"] = boto3.client("kms").create_key()["KeyMetadata"]["Arn"]
    keys["vpc"] = company_network()
    public = keys["services"]["public"]
    certificate = boto3.client("acm").request_certificate(DomainName=public["domain"]["name"])
    public["domain"] = {
        "name": public["domain"]["name"],
        "certificate": certificate["CertificateArn"],
    }
    # moto cannot answer a custom resource, as the copy of images and staging from the Hub need.
    keys["images"], public["weights"] = [], {"model": "s3://models/sentiment/"}
    del keys["services"]["isolated"]["weights"]
    # It knows no service-linked role for Batch, and so refuses a job's stack.
    del keys["jobs"]
    (root / "environments/secure.yaml").write_text(yaml.safe_dump(keys))
    return root


def test_the_example_is_deployed_under_the_printed_policies_and_destroyed(
    project, tmp_path, monkeypatch
):
    monkeypatch.chdir(project)
    monkeypatch.setenv("CDK_VALIDATION", "false")
    environment = load_environment("secure", project)
    account = Account(environment)
    iam, sagemaker = account.client("iam"), account.client("sagemaker")
    cdk(tmp_path, "bootstrap", f"aws://{MOTO_ACCOUNT}/us-west-2")
    cdk(project, "synth", "--quiet", ENV, STRONG)
    cdk(project, "--app=cdk.out", *DEPLOY, "raydock-secure-foundation")
    bucket = account.outputs("foundation")["Bucket"]

    # moto refuses a policy that is not well formed, as IAM does.
    trust = raydock("policy", "role", "secure", "queued", "--trust").out.decode()
    policy = raydock("policy", "role", "secure", "queued", "--bucket", bucket).out.decode()
    assert f"arn:aws:s3:::{bucket}/async/queued/output/*" in policy
    role = iam.create_role(RoleName="queued", Path="/models/", AssumeRolePolicyDocument=trust)
    iam.put_role_policy(RoleName="queued", PolicyName="raydock", PolicyDocument=policy)
    cdk(project, "--app=cdk.out", *DEPLOY, "--all")
    assert set(account.stacks()) == {"foundation", *environment.services}

    def described(name):
        served = sagemaker.describe_endpoint(EndpointName=environment.stack_name(name))
        config = sagemaker.describe_endpoint_config(EndpointConfigName=served["EndpointConfigName"])
        model = sagemaker.describe_model(ModelName=config["ProductionVariants"][0]["ModelName"])
        return config, model

    config, model = described("isolated")
    assert config["KmsKeyId"] == environment.kms_key
    assert model["VpcConfig"]["Subnets"] == [*environment.vpc.subnets]
    assert described("queued")[1]["ExecutionRoleArn"] == role["Role"]["Arn"]
    assert iam.list_role_policies(RoleName="queued")["PolicyNames"] == ["raydock"]
    assert account.outputs("public")["Url"].startswith("https://sentiment.example.com")
    account.client("s3").put_object(Bucket=bucket, Key="results", Body=b"kept")

    cdk(project, "--app=cdk.out", "destroy", "--force", "--all")
    assert (account.stacks(), sagemaker.list_endpoints()["Endpoints"]) == ({}, [])
    assert iam.get_role(RoleName="queued")
    assert account.client("s3").get_object(Bucket=bucket, Key="results")["Body"].read() == b"kept"

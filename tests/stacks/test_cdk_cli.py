"""The real CDK CLI, on the real cdk.json and app.py."""

import io
import os
import shutil
import tarfile

import pytest
import yaml

from raydock.aws.account import Account
from raydock.aws.status import read_status
from raydock.environment.loader import load_environment
from raydock.local.rehearsal.assembly import synthesise
from raydock_runtime.findings import RaydockError
from tests.entries import endpoint, write_package
from tests.stacks.cdk_cli import DEPLOY, MOTO_ACCOUNT, STRONG, cdk
from tests.stacks.checkers import cfn_lint
from tests.stacks.synthesis import CHECKOUT

pytestmark = pytest.mark.usefixtures("docker")


def test_dev_and_prod_synthesise_with_no_credentials_or_docker_and_pass_cfn_lint(tmp_path, docker):
    nobody = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"))
    nobody |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
    cdk(CHECKOUT, "synth", f"--output={tmp_path}/dev", **nobody)
    cdk(CHECKOUT, "synth", f"--output={tmp_path}/prod", "--context=env=prod", **nobody)
    assert not docker.exists()
    assert (tmp_path / "dev/raydock-dev-sentiment.template.json").is_file()
    for service, instance_type in (("sentiment", "ml.g5.xlarge"), ("sentiment-host", "g5.xlarge")):
        template = (tmp_path / f"prod/raydock-prod-{service}.template.json").read_text()
        assert f'"InstanceType": "{instance_type}"' in template
    assert cfn_lint(tmp_path / "dev", tmp_path / "prod") == []


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    write_package(root / "gpu", gpus=1)
    write_package(root / "echo")
    for name in ("app.py", "cdk.json"):
        shutil.copy(CHECKOUT / name, root)
    services = {"gpu": endpoint("ml.g5.xlarge", package="gpu", env={"A": 1}), "cpu": endpoint()}
    (root / "environments").mkdir()
    (root / "environments/dev.yaml").write_text(
        yaml.safe_dump({"region": "us-west-2", "images": [], "services": services})
    )
    return root


def test_a_mistake_in_the_file_stops_the_app_with_its_line_and_no_traceback(project, tmp_path):
    environment = load_environment("dev", project)
    environment.path.write_text("region: us-west-2\nservises: {}\n")
    with pytest.raises(RaydockError, match=r"dev\.yaml:2: error: .*servises") as refusal:
        synthesise(environment, tmp_path / "out")
    assert "Traceback" not in str(refusal.value)


@pytest.mark.usefixtures("mock_account")
def test_a_project_is_deployed_twice_and_destroyed_a_service_at_a_time(project, tmp_path, docker):
    cdk(tmp_path, "bootstrap", f"aws://{MOTO_ACCOUNT}/us-west-2")
    cdk(project, *DEPLOY, STRONG, "--all", CDK_VALIDATION="false")
    account = Account(load_environment("dev", project))
    sagemaker, s3 = account.client("sagemaker"), account.client("s3")

    def endpoints():
        return {each["EndpointName"] for each in sagemaker.list_endpoints()["Endpoints"]}

    def template(name):
        stacks = account.client("cloudformation")
        return stacks.get_template(StackName=f"raydock-dev-{name}")["TemplateBody"]

    served = sagemaker.describe_endpoint(EndpointName=account.outputs("gpu")["EndpointName"])
    config = sagemaker.describe_endpoint_config(EndpointConfigName=served["EndpointConfigName"])
    [variant] = config["ProductionVariants"]
    assert variant["InstanceType"] == "ml.g5.xlarge"
    assert variant["InferenceAmiVersion"] == "al2-ami-sagemaker-inference-gpu-3-1"
    container = sagemaker.describe_model(ModelName=variant["ModelName"])["PrimaryContainer"]
    assert container["Environment"]["A"] == "1"
    digest = container["Image"].rpartition(":")[2]
    calls = [call for call in docker.read_text().splitlines() if digest in call]
    assert any(call.startswith("push ") for call in calls)
    [build] = (call for call in calls if call.startswith("build "))
    for option in ("DEVICE=cuda", "--target sagemaker", "linux/amd64", "oci-mediatypes=false"):
        assert option in build
    _, _, assets, key = container["ModelDataSource"]["S3DataSource"]["S3Uri"].split("/")
    with tarfile.open(
        fileobj=io.BytesIO(s3.get_object(Bucket=assets, Key=key)["Body"].read())
    ) as t:
        assert t.extractfile("deployment.py").read() == (project / "gpu/deployment.py").read_bytes()
    assert set(account.stacks()) == {"foundation", "gpu", "cpu"}
    assert [each.billing for stack in read_status(account) for each in stack.resources] == [
        True,
        True,
    ]
    data = {"Bucket": account.outputs("foundation")["Bucket"], "Key": "results"}
    s3.put_object(**data, Body=b"kept")

    # With its package broken, a service blocks neither another's deploy nor its own destruction.
    (project / "gpu/config.yaml").write_text("applications: [{import_path: missing:app}]")
    deployed = template("cpu")
    cdk(project, *DEPLOY, STRONG, "raydock-dev-cpu")
    assert template("cpu") == deployed
    refusal = cdk(project, "--app=cdk.out", *DEPLOY, "raydock-dev-gpu", succeeds=False)
    assert "gpu/config.yaml:1: error" in refusal
    assert endpoints() == {"raydock-dev-gpu", "raydock-dev-cpu"}

    cdk(project, "destroy", "--force", STRONG, "raydock-dev-gpu", CDK_VALIDATION="false")
    assert endpoints() == {"raydock-dev-cpu"}
    assert s3.get_object(**data)["Body"].read() == b"kept"
    with pytest.raises(RaydockError, match="raydock-dev-gpu is not deployed"):
        account.outputs("gpu")

    cdk(project, "--app=cdk.out", "destroy", "--force", "--all")
    assert (endpoints(), account.stacks()) == (set(), {})
    assert s3.get_object(**data)["Body"].read() == b"kept"

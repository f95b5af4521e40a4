import re

import pytest
from aws_cdk import Stack
from aws_cdk import aws_ec2 as ec2

from raydock.local.rehearsal.assembly import SynthesisedStack
from raydock_stacks import RayEndpoint, RayHosts
from tests.entries import endpoint, environment_in, hosts, write_package
from tests.stacks.synthesis import CHECKOUT, new_app


def test_the_example_in_the_docs_makes_an_endpoint_and_hosts_in_a_users_stack(
    tmp_path, monkeypatch
):
    [example] = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/deploy.md").read_text(), re.S)
    write_package(tmp_path / "models/sentiment", gpus=1)
    monkeypatch.chdir(tmp_path)
    app = new_app(tmp_path / "out")
    stack = Stack(app, "Own")
    exec(example, {"stack": stack, "vpc": ec2.Vpc(stack, "Vpc")})
    app.synth()

    own = SynthesisedStack(tmp_path / "out", "Own")
    groups = {
        group["Properties"]["LogGroupName"]: id for id, group in own.resources("Logs::LogGroup")
    }
    [(_, served)] = own.resources("SageMaker::Endpoint")
    [(_, group)] = own.resources("AutoScaling::AutoScalingGroup")
    assert own.messages("error") == ()
    assert served["Properties"]["EndpointName"] == "shop-prod-api"
    assert groups["/aws/sagemaker/Endpoints/shop-prod-api"] in served["DependsOn"]
    assert groups["/raydock/shop-prod-fleet"] in group["DependsOn"]


def test_a_construct_names_the_other_when_given_its_kind_of_service(tmp_path):
    services = {"api": endpoint(), "queue": endpoint(mode="async"), "host": hosts()}
    environment = environment_in(tmp_path, services=services)
    stack = Stack(new_app(tmp_path / "out"), "Own")
    with pytest.raises(TypeError, match="use RayHosts"):
        RayEndpoint(stack, "A", environment=environment, name="host")
    with pytest.raises(TypeError, match="use RayEndpoint"):
        RayHosts(stack, "B", environment=environment, name="api", vpc=ec2.Vpc(stack, "Vpc"))
    with pytest.raises(TypeError, match="needs a bucket"):
        RayEndpoint(stack, "C", environment=environment, name="queue")

"""What would pass synthesis and fail on AWS is refused before you deploy."""

import pytest

from raydock.checks.platform import platform_problems
from tests.entries import endpoint, environment_in, hosts

AMI_12, AMI_13 = "al2-ami-sagemaker-inference-gpu-3-1", "al2023-ami-sagemaker-inference-gpu-4-1"
IMAGE = "111122223333.dkr.ecr.us-west-2.amazonaws.com/ray"
SCALED = {"min": 1, "max": 2}


@pytest.fixture
def problems(tmp_path):
    def of(service, **keys):
        found = platform_problems(
            environment_in(tmp_path, services={"one": service}, **keys), "one"
        )
        return [f"{p.severity} {'.'.join(p.key)}: {p.message} {p.remedy}" for p in found]

    return of


@pytest.mark.parametrize(
    ("service", "expected"),
    [
        (hosts("p3dn.24xlarge"), "instance_type: the V100 of p3dn.24xlarge is too old"),
        (hosts("g6f.xlarge"), "instance_type: g6f.xlarge has part of a GPU"),
        (endpoint("ml.g5.xlarge", inference_ami=AMI_13), "inference_ami: a CUDA 12 Ray image is"),
        (
            endpoint("ml.g5.xlarge", image=f"{IMAGE}:v1-cu130", inference_ami=AMI_12),
            "inference_ami: a CUDA 13 image needs driver 580",
        ),
        (endpoint(inference_ami=AMI_12), "inference_ami: ml.m5.xlarge has no GPU"),
        (endpoint("ml.g7e.2xlarge"), "instance_type: the driver of al2-ami"),
        (endpoint("g5.xlarge"), "Use ml.g5.xlarge."),
        (hosts("ml.g5.xlarge"), "Use g5.xlarge."),
        (endpoint("ml.g5.xlarg"), "Did you mean ml.g5.xlarge?"),
        (hosts("m7g.large"), "m7g.large is not an x86-64 instance type"),
        (endpoint("ml.t2.medium", instances=SCALED), "instances: SageMaker cannot scale"),
        (endpoint(env={"A": "é" * 513}), "env.A: A has 1026 bytes"),
        (endpoint(env={f"A{n}": 1 for n in range(99)}), "has 101 variables"),
        (endpoint(env={f"A{n}": "x" * 1000 for n in range(32)}), "allows 100 of 32000"),
        (hosts(env={"A": "\n" * 2000}), "bytes of user-data"),
        (hosts(env={"A": "{{resolve:secretsmanager:x}}"}), "env.A: A contains {{resolve:"),
        (endpoint(env={"A": "${Token[TOKEN.1]}"}), "env.A: A contains ${Token["),
        (endpoint(env={"CA_REPOSITORY_ARN": "x"}), "Use the `codeartifact` key"),
        (endpoint(env={"RAYDOCK_SECRET_A": "x"}), "Use the `secrets` key"),
        (hosts(env={"RAY_SERVE_HTTP_PORT": 9000}), "RAY_SERVE_HTTP_PORT is reserved"),
        (hosts(env={"A": 1}, secrets={"A": "a"}), "under both env and secrets"),
        (endpoint(image=f"{IMAGE.replace('us-west-2', 'us-east-1')}:v1"), "image: SageMaker pulls"),
        (hosts(image=f"{IMAGE}:v1", cpu_only=True), "cpu_only: cpu_only needs Raydock's runtime"),
        (hosts("g5.xlarge", disk_gb=30), "disk_gb: the driver AMI"),
    ],
)
def test_a_service_that_aws_would_fail_is_refused_with_its_key(problems, service, expected):
    [problem] = problems(service)
    assert problem.startswith("error ")
    assert expected in problem


@pytest.mark.parametrize(
    ("service", "keys", "expected"),
    [
        (hosts("g5.xlarge"), {"region": "us-west-1"}, "offers g5.xlarge"),
        (hosts("g5.xlarge"), {"zones": ["usw2-az4"]}, "none of the zones usw2-az4 offers"),
        (hosts(), {"region": "mx-central-1"}, "does not know the zones of mx-central-1"),
        (hosts(instances=2), {"zones": ["usw2-az1"]}, "a load balancer needs two zones"),
    ],
)
def test_hosts_with_nowhere_to_go_are_refused(problems, service, keys, expected):
    [problem] = problems(service, **keys)
    assert expected in problem


@pytest.mark.parametrize(
    ("service", "expected"),
    [
        (endpoint(env={"HF_TOKEN": "hf_abc"}), "looks like a secret"),
        (endpoint(package="s3://models/llm"), "End a folder's URI with /."),
        (hosts(allow_from=["0.0.0.0/0"]), "no authentication"),
        (hosts(instances=2, allow_from=["8.8.8.0/24"]), "the load balancer is internal"),
    ],
)
def test_a_likely_mistake_is_a_warning(problems, service, expected):
    [problem] = problems(service)
    assert problem.startswith("warning ")
    assert expected in problem
    assert "hf_abc" not in problem


@pytest.mark.parametrize(
    ("service", "keys"),
    [
        (endpoint("ml.g5.xlarge", inference_ami="al2-ami-sagemaker-inference-gpu-2-1"), {}),
        (endpoint("ml.g5.xlarge", image=f"{IMAGE}:v1", inference_ami=AMI_13), {}),
        (endpoint("ml.g7e.2xlarge", image=f"{IMAGE}:v1-cuda13.0"), {}),
        (endpoint(env={"A": "x" * 1024, "EOS_TOKEN": "</s>"}), {}),
        (hosts(env={"RAY_SERVE_HTTP_HOST": "0.0.0.0"}), {}),
        (hosts(), {"region": "mx-central-1", "zones": ["mxc1-az1"]}),
    ],
)
def test_a_service_that_can_run_is_not_refused(problems, service, keys):
    assert problems(service, **keys) == []


@pytest.mark.parametrize(
    ("keys", "refused"),
    [
        ({"cpu_only": True}, "cpu_only"),
        ({"secrets": {"HF_TOKEN": "prod/hub"}}, "secrets"),
        ({"env": {"RAYDOCK_ROUTE": "/x"}}, "env.RAYDOCK_ROUTE"),
    ],
)
def test_a_prebuilt_image_refuses_the_settings_of_our_runtime(problems, keys, refused):
    [problem] = problems(endpoint(image=f"{IMAGE}:v1", **keys))
    assert problem.startswith(f"error {refused}: ")
    assert problems(endpoint(**keys)) == []

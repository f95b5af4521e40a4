"""What would pass synthesis and fail on AWS is an error on its own stack, and on no other."""

from tests.entries import endpoint, hosts, write_package
from tests.stacks.synthesis import synthesised

AMI_12, AMI_13 = "al2-ami-sagemaker-inference-gpu-3-1", "al2023-ami-sagemaker-inference-gpu-4-1"
IMAGE = "111122223333.dkr.ecr.us-west-2.amazonaws.com/ray"


def test_a_service_that_cannot_run_fails_its_own_stack_alone(tmp_path):
    write_package(tmp_path / "two-gpus", gpus=2)
    (tmp_path / "cut.tar.gz").write_bytes(b"\x1f\x8b\x08")
    broken = {
        "needs 2 GPUs": endpoint("ml.g5.xlarge", package="two-gpus"),
        "m6i.xlarge has": hosts(package="two-gpus"),
        "known to hang": endpoint("ml.g5.xlarge", inference_ami=AMI_13),
        "needs driver 580": endpoint("ml.g5.xlarge", image=f"{IMAGE}:cu130", inference_ami=AMI_12),
        "no package at gone": endpoint(package="gone"),
        "cut.tar.gz": endpoint(package="cut.tar.gz"),
        "Did you mean g5.xlarge": hosts("g5.xlarg", instances=2),
    }
    services = {f"broken{index}": service for index, service in enumerate(broken.values())}
    assembly = synthesised(tmp_path, services=services | {"sound": endpoint()})
    for name, expected in zip(services, broken, strict=True):
        assert expected in "\n".join(assembly[name].messages("error"))
        made = {each["Type"] for each in assembly[name].template["Resources"].values()}
        assert all(each.startswith("AWS::CloudFormation::WaitCondition") for each in made)
        assert "raydock-test-foundation" in assembly[name].artifact["dependencies"]
    assert assembly["sound"].messages("error") == assembly["foundation"].messages("error") == ()

"""What would pass synthesis and fail on AWS is an error on its own stack, and on no other."""

from raydock_runtime.codes import Code
from tests.entries import endpoint, hosts, write_package
from tests.stacks.synthesis import synthesised

AMI_12, AMI_13 = "al2-ami-sagemaker-inference-gpu-3-1", "al2023-ami-sagemaker-inference-gpu-4-1"
CUDA_13 = "111122223333.dkr.ecr.us-west-2.amazonaws.com/ray:cu130"


def test_a_service_that_cannot_run_fails_its_own_stack_alone(tmp_path):
    write_package(tmp_path / "two-gpus", gpus=2)
    (tmp_path / "cut.tar.gz").write_bytes(b"\x1f\x8b\x08")
    broken = [
        (Code.TOO_FEW_GPUS, endpoint("ml.g5.xlarge", package="two-gpus")),
        (Code.TOO_FEW_GPUS, hosts(package="two-gpus")),
        (Code.DRIVER_MISMATCH, endpoint("ml.g5.xlarge", inference_ami=AMI_13)),
        (Code.DRIVER_MISMATCH, endpoint("ml.g5.xlarge", image=CUDA_13, inference_ami=AMI_12)),
        (Code.MISSING_PACKAGE, endpoint(package="gone")),
        (Code.INVALID_ARCHIVE, endpoint(package="cut.tar.gz")),
        (Code.UNKNOWN_INSTANCE_TYPE, hosts("g5.xlarg", instances=2)),
    ]
    services = {f"broken{index}": service for index, (_, service) in enumerate(broken)}
    assembly = synthesised(tmp_path, services=services | {"sound": endpoint()})
    for name, (code, _) in zip(services, broken, strict=True):
        assert f"[{code}]" in "\n".join(assembly[name].messages("error"))
        made = {each["Type"] for each in assembly[name].template["Resources"].values()}
        assert all(each.startswith("AWS::CloudFormation::WaitCondition") for each in made)
        assert "raydock-test-foundation" in assembly[name].artifact["dependencies"]
    assert assembly["sound"].messages("error") == assembly["foundation"].messages("error") == ()

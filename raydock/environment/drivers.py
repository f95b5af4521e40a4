"""Which of SageMaker's host AMIs can run an image's CUDA."""

import re

from raydock import catalog
from raydock.environment.services import InferenceAmi, SageMakerService
from raydock_images import CUDA_MAJOR

CUDA_12_AMI: InferenceAmi = "al2-ami-sagemaker-inference-gpu-3-1"
CUDA_13_AMI: InferenceAmi = "al2023-ami-sagemaker-inference-gpu-4-1"
# These need driver 570 or later, which only the CUDA 13 AMI has.
BLACKWELL_GPUS = ("B200", "B300", "RTX-PRO-4500", "RTX-PRO-6000")


def cuda_major(service: SageMakerService) -> int | None:
    """The CUDA of the service's image; None for a prebuilt one whose name does not say."""
    if service.image is None:
        return CUDA_MAJOR
    named = re.search(r"(?<![a-z])cu(?:da)?[-_]?(1\d)", service.image.partition("/")[2])
    return int(named[1]) if named else None


def inference_ami(service: SageMakerService) -> InferenceAmi | None:
    """The AMI to pin. Left unpinned, a g5 gets driver 470, which runs neither CUDA 12 nor 13."""
    if not catalog.instance(service.instance_type).gpus:
        return None
    return service.inference_ami or (
        CUDA_13_AMI if (cuda_major(service) or CUDA_MAJOR) >= 13 else CUDA_12_AMI
    )


def driver_mismatch(service: SageMakerService) -> tuple[str, str] | None:
    """Why the service's AMI cannot work and what to do, if it cannot."""
    ami, cuda = inference_ami(service), cuda_major(service)
    gpu = catalog.instance(service.instance_type).accelerator_type
    if service.inference_ami and ami is None:
        return f"{service.instance_type} has no GPU, so takes no AMI", "Remove inference_ami."
    if ami == CUDA_13_AMI:
        if cuda and cuda < 13:
            return (
                f"a CUDA {cuda} Ray image is known to hang, with no log, on {ami}",
                f"Remove inference_ami, to get {CUDA_12_AMI}.",
            )
    elif ami and cuda and cuda >= 13:
        return (
            f"a CUDA {cuda} image needs driver 580, and {ami} has an older one",
            f"Remove inference_ami, to get {CUDA_13_AMI}.",
        )
    elif gpu in BLACKWELL_GPUS:
        return (
            f"the driver of {ami} is too old for the {gpu} of {service.instance_type}",
            f"Use a CUDA 13 `image` with {CUDA_13_AMI}, another type, or `target: ec2`.",
        )
    return None

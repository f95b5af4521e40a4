"""The quotas that a deploy draws on, as Service Quotas knows them."""

import re
from dataclasses import dataclass

from raydock import catalog


@dataclass(frozen=True)
class Quota:
    service: str
    name: str
    # Each SageMaker type has its own, which is found by name.
    code: str | None
    in_vcpus: bool = False


ALL_ENDPOINTS = Quota("sagemaker", "Number of instances across active endpoints", "L-7A3DF611")
VPCS = Quota("vpc", "VPCs per Region", "L-F678F1CE")
ADDRESSES = Quota("ec2", "EC2-VPC Elastic IPs", "L-0263D0A3")
_BUILDS = "Concurrently running builds for Linux/{} environment"
STAGING_BUILDS = Quota("codebuild", _BUILDS.format("Small"), "L-9D07B6EF")
IMAGE_BUILDS = Quota("codebuild", _BUILDS.format("Medium"), "L-2DC20C30")
ENDPOINT_USAGE = " for endpoint usage"
# These save the minutes that listing SageMaker's quotas takes.
_ENDPOINT_CODES = {
    "ml.g5.xlarge": "L-1928E07B",
    "ml.g5.2xlarge": "L-9614C779",
    "ml.g6.xlarge": "L-D470D954",
    "ml.g6.2xlarge": "L-98BDE811",
    "ml.g6e.xlarge": "L-B0729CB4",
}
# How a type's name starts, its class, and the codes for on-demand and for spot.
_CLASSES = (
    (r"(g|gr|vt)\d", "G and VT", "L-DB2E81BA", "L-3819A6DF"),
    (r"p\d", "P", "L-417A185B", "L-7212CCBC"),
    (r"x\d", "X", "L-7295265B", "L-E3A00192"),
    (r"f\d", "F", "L-74FC7D96", "L-88CF9481"),
    (r"dl\d", "DL", "L-6E869C2A", "L-85EED4F7"),
    (r"inf\d", "Inf", "L-1945791B", "L-B5D1601B"),
    (r"trn\d", "Trn", "L-2C3B7624", "L-6B0D517C"),
    (r"hpc\d", "HPC", "L-F7808C92", None),
    (r"u[\d-]", "High Memory", "L-43DA4232", None),
    (r"", "Standard", "L-1216C47A", "L-34B43A08"),
)
P5_SPOT = Quota("ec2", "All P5 Spot Instance Requests", "L-C4BD4855", in_vcpus=True)


def instance_quota(type_name: str, *, spot: bool = False) -> Quota:
    if type_name.startswith(catalog.SAGEMAKER_PREFIX):
        name = type_name + ENDPOINT_USAGE
        return Quota("sagemaker", name, _ENDPOINT_CODES.get(type_name))
    _, kind, on_demand, on_spot = next(each for each in _CLASSES if re.match(each[0], type_name))
    if not spot:
        return Quota("ec2", f"Running On-Demand {kind} instances", on_demand, in_vcpus=True)
    if type_name.startswith("p5"):
        return P5_SPOT
    return Quota("ec2", f"All {kind} Spot Instance Requests", on_spot, in_vcpus=True)


def draws(type_name: str, *, spot: bool) -> dict[Quota, int]:
    """What one instance takes of each quota."""
    quota, cpus = instance_quota(type_name, spot=spot), catalog.instance(type_name).cpus
    return {quota: cpus} if quota.in_vcpus else {quota: 1, ALL_ENDPOINTS: 1}

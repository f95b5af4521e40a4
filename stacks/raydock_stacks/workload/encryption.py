"""The environment's `kms_key`. Without one, each resource keeps AWS's own encryption."""

from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from raydock.aws.policies.key import USE
from raydock.environment import Environment
from raydock_stacks.workload.grants import allow

# Even a role that only writes a log needs the key of its log group.
_THROUGH = ("logs", "s3", "secretsmanager")


def environment_key(scope: Construct, environment: Environment) -> kms.IKey | None:
    """The key as the CDK's constructs take it. Ask once for each `scope`."""
    arn = environment.kms_key
    return kms.Key.from_key_arn(scope, "KmsKey", arn) if arn else None


def grant_key(role: iam.IRole, environment: Environment) -> None:
    """Only through those services, so the role can decrypt nothing that it cannot also read."""
    if environment.kms_key:
        services = [f"{service}.{environment.region}.amazonaws.com" for service in _THROUGH]
        allow(role, USE, [environment.kms_key], {"StringEquals": {"kms:ViaService": services}})

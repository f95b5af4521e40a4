"""The environment's `permissions_boundary`."""

from aws_cdk import aws_iam as iam
from constructs import Construct

from raydock.environment import Environment


def apply_boundary(scope: Construct, environment: Environment) -> None:
    """Reaches every role under `scope`, including those that a library makes there later."""
    if arn := environment.permissions_boundary:
        boundary = iam.ManagedPolicy.from_managed_policy_arn(scope, "Boundary", arn)
        iam.PermissionsBoundary.of(scope).apply(boundary)

"""Every role of a service or job: the user's own, or a new one inside the boundary."""

from collections.abc import Mapping

from aws_cdk import aws_iam as iam
from constructs import Construct

from raydock import outputs
from raydock.environment import Environment
from raydock_stacks.boundary import apply_boundary
from raydock_stacks.workload.encryption import grant_key


def workload_role(
    scope: Construct,
    id: str,
    environment: Environment,
    *,
    principal: str,
    given: str | None = None,
    policies: Mapping[str, iam.PolicyDocument] | None = None,
) -> iam.IRole:
    """A role that `principal` assumes. A grant to one that is `given` changes nothing."""
    if existing := given_role(scope, id, given):
        return existing
    role = iam.Role(scope, id, assumed_by=iam.ServicePrincipal(principal), inline_policies=policies)
    apply_boundary(role, environment)
    grant_key(role, environment)
    return role


def given_role(scope: Construct, id: str, arn: str | None) -> iam.IRole | None:
    if arn is None or scope.node.try_get_context(outputs.OWN_ROLES_CONTEXT):
        return None
    return iam.Role.from_role_arn(scope, id, arn, mutable=False)

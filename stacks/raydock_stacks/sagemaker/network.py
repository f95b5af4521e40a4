"""An endpoint in the environment's VPC.

SageMaker removes its network interfaces minutes after the endpoint is gone, under the endpoint's
role. Until then their security group cannot be deleted, and without the role they stay for ever.
So a destroy leaves both, which cost nothing.
"""

from aws_cdk import CfnResource, RemovalPolicy
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from constructs import Construct

from raydock.environment import Environment, Vpc
from raydock_stacks.workload.grants import allow
from raydock_stacks.workload.roles import workload_role

PRINCIPAL = "sagemaker.amazonaws.com"
_JOIN = ("CreateNetworkInterface", "CreateNetworkInterfacePermission")
_LEAVE = (
    *("DeleteNetworkInterface", "DeleteNetworkInterfacePermission", "DescribeDhcpOptions"),
    *("DescribeNetworkInterfaces", "DescribeSecurityGroups", "DescribeSubnets"),
    *("DescribeVpcEndpoints", "DescribeVpcs"),
)


def vpc_role(scope: Construct, environment: Environment, given: str | None) -> iam.IRole:
    """A role that outlives its stack, with nothing but the right to remove the interfaces."""
    leave = iam.PolicyStatement(actions=[f"ec2:{action}" for action in _LEAVE], resources=["*"])
    # Under an ID of its own, it is also kept when an update takes the endpoint out of the VPC.
    role = workload_role(
        scope,
        "VpcRole",
        environment,
        principal=PRINCIPAL,
        given=given,
        policies={"RemoveInterfaces": iam.PolicyDocument(statements=[leave])},
    )
    allow(role, [f"ec2:{action}" for action in _JOIN], ["*"])
    if isinstance(resource := role.node.default_child, CfnResource):
        resource.apply_removal_policy(RemovalPolicy.RETAIN)
    return role


def security_groups(scope: Construct, vpc: Vpc) -> list[str]:
    if vpc.endpoint_security_groups:
        return [*vpc.endpoint_security_groups]
    # Calls come through SageMaker's API, never through the VPC, so nothing is let in.
    group = ec2.CfnSecurityGroup(
        scope, "Firewall", vpc_id=vpc.id, group_description=scope.node.path
    )
    group.apply_removal_policy(RemovalPolicy.RETAIN)
    return [group.attr_group_id]

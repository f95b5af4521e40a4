"""The CDK app, and the two constructs that an app of your own can use."""

from raydock_stacks.application import build_app
from raydock_stacks.ec2.hosts import RayHosts
from raydock_stacks.sagemaker.endpoint import RayEndpoint

__all__ = ["RayEndpoint", "RayHosts", "build_app"]

"""A container's description, with its package and image put where AWS can fetch them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3_assets as s3_assets
from constructs import Construct

from raydock.build.container import Container
from raydock.environment import Environment
from raydock_stacks.workload.image import ContainerImage


@dataclass(frozen=True)
class UploadedContainer:
    package_uri: str
    arguments: tuple[str, ...]
    variables: Mapping[str, str]
    image: ContainerImage


def upload(
    scope: Construct, container: Container, environment: Environment, log_group: logs.ILogGroup
) -> UploadedContainer:
    package = container.package
    if isinstance(package, Path):
        asset = s3_assets.Asset(scope, "Package", path=str(package))
        # Without an account, s3_object_url is one token, which a grant cannot take apart.
        package = f"s3://{asset.s3_bucket_name}/{asset.s3_object_key}"
    image = ContainerImage(scope, "Image", container.image, environment, log_group)
    return UploadedContainer(package, container.arguments, container.variables, image)

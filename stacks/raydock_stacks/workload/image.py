"""An image on AWS: an asset of the stack that uses it, or one that is already in ECR."""

import os
from pathlib import Path

from aws_cdk import Aws, Stage
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_ecr_assets as assets
from constructs import Construct

from raydock.build.container_engine import PLATFORM, ContainerEngine
from raydock_images import ImageBuild
from raydock_runtime.codes import Code
from raydock_runtime.findings import RaydockError
from raydock_stacks.findings import report


class ContainerImage(Construct):
    """`asset` is None for an image that is already in ECR, which may be in any account."""

    def __init__(self, scope: Construct, id: str, image: ImageBuild | str) -> None:
        super().__init__(scope, id)
        if isinstance(image, str):
            self.asset, self.uri, self.repository = None, image, self._repository_of(image)
        else:
            self.asset = _asset(self, image)
            self.uri, self.repository = self.asset.image_uri, self.asset.repository

    def _repository_of(self, uri: str) -> ecr.IRepository:
        registry, _, reference = uri.partition("/")
        account, _, _, region, *_ = registry.split(".")
        name = reference.partition("@")[0].partition(":")[0]
        return ecr.Repository.from_repository_attributes(
            self,
            "Repository",
            repository_name=name,
            repository_arn=f"arn:{Aws.PARTITION}:ecr:{region}:{account}:repository/{name}",
        )


def context_cache(scope: Construct) -> Path:
    """Where to stage build contexts. They must outlive synthesis, for `cdk --no-staging`."""
    stage = Stage.of(scope)
    assert stage is not None
    return Path(stage.outdir, "contexts").absolute()


def _asset(scope: Construct, build: ImageBuild) -> assets.DockerImageAsset:
    """An asset that SageMaker accepts, whose hash does not depend on the machine that builds it."""
    engine = ContainerEngine.from_environment()
    asset = assets.DockerImageAsset(
        scope,
        "Asset",
        directory=str(build.context),
        file=build.dockerfile,
        target=build.target,
        build_args=build.build_args,
        platform=assets.Platform.custom(PLATFORM),
        outputs=engine.outputs or None,
        build_secrets=engine.secrets or None,
        network_mode=assets.NetworkMode.custom(engine.network) if engine.network else None,
        invalidation=assets.DockerImageAssetInvalidationOptions(
            outputs=False, build_secrets=False, network_mode=False
        ),
    )
    try:
        engine.check()
        _require_docker_manifest(engine)
    except RaydockError as error:
        report(asset, error.findings)
    return asset


def _require_docker_manifest(engine: ContainerEngine) -> None:
    # The CDK cannot pass podman --format, and never pushes again under a hash that ECR holds.
    if engine.is_podman and os.environ.get("BUILDAH_FORMAT") != "docker":
        raise RaydockError(
            "podman would build an OCI image, which SageMaker refuses",
            "Run `export BUILDAH_FORMAT=docker` first.",
            code=Code.OCI_MANIFEST,
        )

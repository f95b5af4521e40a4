"""The image that a service runs: an asset of its own stack, or one that is already in ECR."""

import os
from pathlib import Path

from aws_cdk import Annotations, Aws, Stage
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_ecr_assets as assets
from aws_cdk import aws_iam as iam
from constructs import Construct

from raydock import catalog
from raydock.build.baking import plan_baking
from raydock.build.container_engine import PLATFORM, Engine
from raydock.bundle import package_folder
from raydock.environment import Environment, SageMakerService, Service
from raydock_images import ImageBuild, Variant, serving_build
from raydock_runtime.contract import CODEARTIFACT_ARN, REQUIREMENTS_FILE
from raydock_runtime.findings import RaydockError
from raydock_stacks.findings import report


class ServiceImage(Construct):
    """The shared image of a service's variant with its requirements on top, or its `image:`."""

    def __init__(
        self, scope: Construct, id: str, *, environment: Environment, service: Service
    ) -> None:
        super().__init__(scope, id)
        if service.image:
            prebuilt = PrebuiltImage(self, "Prebuilt", service.image)
            self.uri, self._repository = prebuilt.uri, prebuilt.repository
        else:
            asset = image_asset(self, "Asset", self._build(environment, service))
            self.uri, self._repository = asset.image_uri, asset.repository

    def grant_pull(self, role: iam.IGrantable) -> None:
        self._repository.grant_pull(role)

    def _build(self, environment: Environment, service: Service) -> ImageBuild:
        variant, cache = variant_of(service), context_cache(self)
        if service.package_is_remote:
            return serving_build(variant, cache)
        variables = [*service.env, *service.secrets]
        if service.codeartifact:
            variables.append(CODEARTIFACT_ARN)
        with package_folder(environment.package_path(service)) as package:
            baking = plan_baking(package, variables)
            if baking.obstacle:
                note = f"{REQUIREMENTS_FILE} is installed at each boot: {baking.obstacle}"
                Annotations.of(self).add_info(note)
            return serving_build(variant, cache, baking.files)


class PrebuiltImage(Construct):
    """An image that is already in ECR, in any account."""

    def __init__(self, scope: Construct, id: str, uri: str) -> None:
        super().__init__(scope, id)
        registry, _, reference = uri.partition("/")
        account, _, _, region, *_ = registry.split(".")
        name = reference.partition("@")[0].partition(":")[0]
        self.uri = uri
        self.repository = ecr.Repository.from_repository_attributes(
            self,
            "Repository",
            repository_name=name,
            repository_arn=f"arn:{Aws.PARTITION}:ecr:{region}:{account}:repository/{name}",
        )

    def grant_pull(self, role: iam.IGrantable) -> None:
        self.repository.grant_pull(role)


def variant_of(service: Service) -> Variant:
    try:
        gpus = catalog.instance(service.instance_type).gpus
    except RaydockError:
        # The checks report an unknown type, on this service's stack alone.
        gpus = 0
    return Variant(
        cuda=gpus > 0 and not service.cpu_only, sagemaker=isinstance(service, SageMakerService)
    )


def context_cache(scope: Construct) -> Path:
    """Where to stage build contexts. They must outlive synthesis, for `cdk --no-staging`."""
    stage = Stage.of(scope)
    assert stage is not None
    return Path(stage.outdir, "contexts").absolute()


def image_asset(scope: Construct, id: str, build: ImageBuild) -> assets.DockerImageAsset:
    """An asset that SageMaker accepts, whose hash does not depend on the machine that builds it."""
    engine = Engine.from_environment()
    asset = assets.DockerImageAsset(
        scope,
        id,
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


def _require_docker_manifest(engine: Engine) -> None:
    # The CDK cannot pass podman --format, and never pushes again under a hash that ECR holds.
    if engine.is_podman and os.environ.get("BUILDAH_FORMAT") != "docker":
        raise RaydockError(
            "podman would build an OCI image, which SageMaker refuses",
            "Run `export BUILDAH_FORMAT=docker` first.",
        )

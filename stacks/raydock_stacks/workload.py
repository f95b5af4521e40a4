"""What an endpoint and a group of hosts have in common, up to the point of running anything."""

from pathlib import Path

from aws_cdk import Tags
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3_assets as s3_assets
from constructs import Construct

from raydock.bundle import bundle
from raydock.checks import check_service
from raydock.environment import Environment
from raydock.environment.variables import container_variables
from raydock_runtime.findings import RaydockError
from raydock_stacks import grants
from raydock_stacks.findings import VALIDATOR, accept, report
from raydock_stacks.foundation_stack import log_group as new_log_group
from raydock_stacks.image import ServiceImage

ARCHIVE_CACHE = ".raydock/archives"


class Workload:
    """A checked service's package, image, variables and log group, and a role for just those."""

    def __init__(
        self,
        scope: Construct,
        environment: Environment,
        name: str,
        *,
        archive: Path | None,
        principal: str,
        log_group: logs.ILogGroup | None,
    ) -> None:
        service = environment.services[name]
        self.name = environment.stack_name(name)
        self.variables = container_variables(environment, name)
        accept(scope, "E1029", "A ${...} in a user's variable is text.", pack=VALIDATOR)
        self.package_uri = upload(scope, archive) if archive else service.package
        self.image = ServiceImage(scope, "Image", environment=environment, service=service)
        self.logs = Construct(scope, "Logs")
        self.log_group = log_group or new_log_group(self.logs, environment, name)

        self.role = iam.Role(scope, "Role", assumed_by=iam.ServicePrincipal(principal))
        self.image.grant_pull(self.role)
        grants.grant_logs(self.role, self.log_group)
        grants.grant_read(self.role, [self.package_uri, *service.read])
        grants.grant_secrets(self.role, service.secrets)
        if service.codeartifact:
            grants.grant_codeartifact(self.role, service.codeartifact)

        for key, value in (environment.tags | service.tags).items():
            Tags.of(scope).add(key, value)

    @classmethod
    def checked(
        cls,
        scope: Construct,
        environment: Environment,
        name: str,
        *,
        principal: str,
        log_group: logs.ILogGroup | None,
    ) -> "Workload | None":
        """None, with error annotations on `scope`, for a service that cannot run."""
        service = environment.services[name]
        try:
            if report(scope, check_service(environment, name)):
                return None
            archive = (
                None
                if service.package_is_remote
                else bundle(environment.package_path(service), environment.root / ARCHIVE_CACHE)
            )
        except RaydockError as error:
            report(scope, error.findings)
            return None
        return cls(
            scope, environment, name, archive=archive, principal=principal, log_group=log_group
        )


def upload(scope: Construct, archive: Path) -> str:
    """Makes `archive` an asset, and returns its s3:// URI."""
    asset = s3_assets.Asset(scope, "Package", path=str(archive))
    # Without an account, s3_object_url is one token, which a grant cannot take apart.
    return f"s3://{asset.s3_bucket_name}/{asset.s3_object_key}"

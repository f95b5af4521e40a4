"""Permissions on exactly what is named. The CDK's own grants open whole buckets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from aws_cdk import ArnFormat, Aws, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs

from raydock.s3_uri import bucket_and_key


def allow(
    role: iam.IRole,
    actions: Sequence[str],
    resources: Sequence[str],
    conditions: Mapping[str, Any] | None = None,
) -> None:
    role.add_to_principal_policy(
        iam.PolicyStatement(actions=[*actions], resources=[*resources], conditions=conditions)
    )


def s3_arn(path: str) -> str:
    return f"arn:{Aws.PARTITION}:s3:::{path.removeprefix('s3://')}"


def grant_read(role: iam.IRole, uris: Iterable[str]) -> None:
    """Lets `role` list and read the object or folder at each URI, and not its neighbours."""
    for uri in uris:
        if not uri.startswith("s3://"):
            raise ValueError(
                f"{uri} must be written s3://BUCKET/KEY, with tokens only for the parts"
            )
        bucket, key = bucket_and_key(uri)
        keys = [f"{key}*"] if key == "" or key.endswith("/") else [key, f"{key}/*"]
        allow(role, ["s3:GetObject"], [s3_arn(f"{bucket}/{pattern}") for pattern in keys])
        only_there = {"StringLike": {"s3:prefix": keys}} if key else None
        allow(role, ["s3:ListBucket"], [s3_arn(bucket)], only_there)


def grant_secrets(role: iam.IRole, secrets: Mapping[str, str]) -> None:
    for secret in sorted(set(secrets.values())):
        # A secret's ARN ends in six random characters, which a name or a partial ARN lacks.
        if secret.startswith("arn:"):
            arns = [secret, f"{secret}-??????"]
        else:
            arns = [
                Stack.of(role).format_arn(
                    service="secretsmanager",
                    resource="secret",
                    resource_name=f"{secret}-??????",
                    arn_format=ArnFormat.COLON_RESOURCE_NAME,
                )
            ]
        allow(role, ["secretsmanager:GetSecretValue"], arns)


def grant_logs(role: iam.IRole, log_group: logs.ILogGroup) -> None:
    allow(role, ["logs:CreateLogStream", "logs:PutLogEvents"], [log_group.log_group_arn])


def grant_codeartifact(role: iam.IRole, repository_arn: str) -> None:
    domain_arn = repository_arn.replace(":repository/", ":domain/").rpartition("/")[0]
    allow(role, ["codeartifact:GetAuthorizationToken"], [domain_arn])
    allow(
        role,
        ["codeartifact:GetRepositoryEndpoint", "codeartifact:ReadFromRepository"],
        [repository_arn],
    )
    for_codeartifact = {"StringEquals": {"sts:AWSServiceName": "codeartifact.amazonaws.com"}}
    allow(role, ["sts:GetServiceBearerToken"], ["*"], for_codeartifact)

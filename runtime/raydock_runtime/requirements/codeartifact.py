"""Installing from the CodeArtifact repository that CA_REPOSITORY_ARN names."""

import re

from raydock_runtime import contract
from raydock_runtime.findings import RaydockError

TOKEN_VARIABLE = "UV_INDEX_CODEARTIFACT_PASSWORD"
_ARN = re.compile(r"arn:[\w-]+:codeartifact:([\w-]+):(\d{12}):repository/([^/]+)/([^/]+)")


def index_variables(arn: str) -> dict[str, str]:
    """uv's variables for that index alone. The token is in no URL, so no message can quote it."""
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    match = _ARN.fullmatch(arn.strip())
    if match is None:
        raise RaydockError(
            f"{contract.CODEARTIFACT_ARN} is {arn!r}",
            "Use arn:aws:codeartifact:REGION:ACCOUNT:repository/DOMAIN/REPOSITORY.",
        )
    region, owner, domain, repository = match.groups()
    try:
        client = boto3.client("codeartifact", region_name=region)
        token = client.get_authorization_token(domain=domain, domainOwner=owner)
        endpoint = client.get_repository_endpoint(
            domain=domain, domainOwner=owner, repository=repository, format="pypi"
        )
    except (BotoCoreError, ClientError) as error:
        raise RaydockError(
            f"could not sign in to CodeArtifact ({arn}): {error}",
            "The role needs codeartifact:GetAuthorizationToken, GetRepositoryEndpoint and "
            "ReadFromRepository, and sts:GetServiceBearerToken.",
        ) from error
    return {
        "UV_DEFAULT_INDEX": f"codeartifact={endpoint['repositoryEndpoint'].rstrip('/')}/simple/",
        "UV_INDEX_CODEARTIFACT_USERNAME": "aws",
        TOKEN_VARIABLE: token["authorizationToken"],
    }

"""Installing from the CodeArtifact repository that CA_REPOSITORY_ARN names."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from raydock_runtime import contract
from raydock_runtime.findings import RaydockError

_ARN = re.compile(r"arn:[\w-]+:codeartifact:([\w-]+):(\d{12}):repository/([^/]+)/([^/]+)")
_OTHER_INDEXES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")


def signed_in(environ: Mapping[str, str], netrc: Path) -> tuple[dict[str, str], str]:
    """`environ` with that repository as its one index, and the token, which goes into `netrc`.

    In a URL, pip would pass the token on the command line of each build that it starts.
    """
    url, token = _sign_in(environ[contract.CODEARTIFACT_ARN])
    own = Path(environ.get("NETRC") or Path(environ.get("HOME", "/"), ".netrc"))
    others = own.read_text() if os.access(own, os.R_OK) else ""
    netrc.touch(0o600)
    netrc.write_text(f"{others}\nmachine {urlsplit(url).hostname} login aws password {token}\n")
    rest = {name: value for name, value in environ.items() if name not in _OTHER_INDEXES}
    # pip passes over an empty variable, and would then take the extra indexes of a pip.conf.
    indexes = dict.fromkeys(("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"), url)
    return {**rest, **indexes, "NETRC": str(netrc)}, token


def _sign_in(arn: str) -> tuple[str, str]:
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
    return f"{endpoint['repositoryEndpoint'].rstrip('/')}/simple/", token["authorizationToken"]

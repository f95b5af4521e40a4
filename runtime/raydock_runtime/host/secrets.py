"""Secrets Manager values, fetched inside the container so that no template holds one."""

from collections.abc import Mapping
from typing import Any

from raydock_runtime import contract
from raydock_runtime.findings import RaydockError


def fetch_secrets(environ: Mapping[str, str]) -> dict[str, str]:
    """The value of each variable that `environ` points at a secret."""
    wanted = {
        key.removeprefix(contract.SECRET_PREFIX): secret_id
        for key, secret_id in environ.items()
        if key.startswith(contract.SECRET_PREFIX)
    }
    return {variable: fetch_secret(variable, secret_id) for variable, secret_id in wanted.items()}


def fetch_secret(variable: str, secret_id: str, session: Any = None) -> str:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    region = secret_id.split(":")[3] if secret_id.count(":") >= 6 else None
    config = Config(connect_timeout=5, read_timeout=10, retries={"mode": "standard"})
    try:
        client = (session or boto3).client("secretsmanager", region_name=region, config=config)
        secret = client.get_secret_value(SecretId=secret_id)
    except (BotoCoreError, ClientError) as error:
        raise RaydockError(
            f"could not read the secret {secret_id} for {variable}: {error}",
            "Create it in this account and region, and let the role read it.",
        ) from error
    if "SecretString" not in secret:
        raise RaydockError(
            f"the secret {secret_id} is binary, and {variable} can hold only text",
            "Store it as a string.",
        )
    return str(secret["SecretString"])

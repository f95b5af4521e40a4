"""The API key that a request carries. It is never an argument, which other users could read."""

import os

import boto3

from raydock_runtime import contract
from raydock_runtime.findings import RaydockError
from raydock_runtime.host.secrets import fetch_secret
from raydock_runtime.serving.api_keys import read_keys, require_keys


def key_from_shell() -> str | None:
    key = os.environ.get(contract.CALLERS_API_KEY, "").removeprefix("\ufeff").strip()
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise RaydockError(
            f"{contract.CALLERS_API_KEY} has a space, a line end or a character that is not ASCII",
            "Set it to one key, without the word Bearer.",
        )
    return key or None


def key_from_secret(secret: str, session: boto3.Session) -> str:
    try:
        text = fetch_secret("api_keys", secret, session)
    except RaydockError as error:
        remedy = f"Put a key in the variable {contract.CALLERS_API_KEY}."
        raise RaydockError(error.findings[0].message, remedy) from error
    return require_keys(read_keys(text, secret=secret), secret).keys[0]

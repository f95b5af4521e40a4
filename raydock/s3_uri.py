"""The parts of an s3:// URI. It imports nothing, so synthesis need not load boto3 for it."""

from collections.abc import Iterable


def is_under(uri: str, folders: Iterable[str]) -> bool:
    """Whether `uri` is one of `folders`, or inside one. s3://a/bc is not under s3://a/b."""
    return f"{uri}/".startswith(tuple(f"{folder.rstrip('/')}/" for folder in folders))


def bucket_and_key(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key

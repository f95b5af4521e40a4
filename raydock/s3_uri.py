"""The parts of an s3:// URI. It imports nothing, so synthesis need not load boto3 for it."""


def bucket_and_key(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key

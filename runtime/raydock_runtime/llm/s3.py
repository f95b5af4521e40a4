"""Copies a folder from S3 to this machine."""

from pathlib import Path

from raydock_runtime.findings import RaydockError


def copy_from_s3(uri: str, folder: Path) -> Path:
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, prefix = f"{uri.removeprefix('s3://').rstrip('/')}/".partition("/")
    try:
        for entry in boto3.resource("s3").Bucket(bucket).objects.filter(Prefix=prefix):
            path = (folder / entry.key.removeprefix(prefix)).resolve()
            if not entry.key.endswith("/") and path.is_relative_to(folder.resolve()):
                path.parent.mkdir(parents=True, exist_ok=True)
                entry.Object().download_file(str(path))
    except (BotoCoreError, ClientError) as error:
        remedy = "Check the path, and list it under the service's `read`."
        raise RaydockError(f"could not copy {uri}: {error}", remedy) from error
    if not folder.is_dir():
        raise RaydockError(f"there are no files under {uri}", "Name the folder that holds them.")
    return folder

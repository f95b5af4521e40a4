"""Puts archives in an environment's bucket, under names that follow their contents."""

import hashlib
import re
from pathlib import Path

from boto3.exceptions import S3UploadFailedError

from raydock import outputs
from raydock.aws.account import Account, aws_errors
from raydock.bundle import ARCHIVE_NAME
from raydock.environment import Environment
from raydock.environment.model import FOUNDATION
from raydock_runtime.findings import RaydockError


class PackageUploader:
    def __init__(self, environment: Environment) -> None:
        account = Account(environment)
        self._bucket = account.outputs(FOUNDATION)[outputs.BUCKET]
        self._s3 = account.client("s3")

    def put(self, archive: Path, package: Path) -> str:
        """The archive's s3:// URI. A new key for new contents is what makes a service roll."""
        with archive.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", package.resolve().name.partition(".")[0]) or "model"
        key = f"{outputs.PACKAGES_PREFIX}{name}/{digest[:32]}/{ARCHIVE_NAME}"
        uri = f"s3://{self._bucket}/{key}"
        remedy = "These credentials need s3:ListBucket and s3:PutObject on that bucket."
        with aws_errors(f"upload {uri}", remedy):
            if not self._s3.list_objects_v2(Bucket=self._bucket, Prefix=key)["KeyCount"]:
                try:
                    self._s3.upload_file(str(archive), self._bucket, key)
                except S3UploadFailedError as error:
                    raise RaydockError(f"could not upload {uri}: {error}", remedy) from error
        return uri

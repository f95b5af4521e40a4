"""What CodeBuild runs: copies weights, and for SageMaker the package, into the bucket.

A folder is whole once its marker exists. A second run skips what the first one copied, and nothing
is ever deleted, since a running fleet scales from its own folder.
"""

import json
import os
import sys
import tarfile
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from http.client import HTTPException
from pathlib import PurePosixPath
from typing import Any

import boto3
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from raydock.s3_uri import bucket_and_key
from raydock.weights.hub import HubFile, Revision, WeightsError
from raydock.weights.plan import PACKAGE, PLAN, marker
from raydock.weights.selection import is_content

PAUSES_S = (5, 20, 60)
_TRANSFER = TransferConfig(multipart_chunksize=64 * 2**20)


class Stager:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._s3 = boto3.client("s3", config=Config(retries={"mode": "standard"}))

    def run(self) -> None:
        plan = json.loads(self._environ[PLAN])
        for entry in plan["hub"]:
            self._once(entry["to"], partial(self._from_hub, **entry))
        if endpoint := plan.get("endpoint"):
            self._once(endpoint["to"], partial(self._assemble, **endpoint))

    def _once(self, folder: str, fill: Callable[[], None]) -> None:
        if "" not in self._listed(marker(folder)):
            fill()
            bucket, key = bucket_and_key(marker(folder))
            self._s3.put_object(Bucket=bucket, Key=key, Body=json.dumps(self._listed(folder)))
        print(f"{folder} is staged")

    def _from_hub(self, source: str, files: list[str], token: str | None, to: str) -> None:
        """`token` names the variable that holds one."""
        revision = Revision(source, self._environ[token].strip() if token else None)

        def copy(file: HubFile) -> None:
            with revision.open(file) as stream:
                self._upload(stream, to + file.path)

        there = self._listed(to)
        for file in _patiently(partial(revision.files, files)):
            if there.get(file.path) != file.size:
                print(f"copying {file.path} ({file.size / 1e6:,.1f} MB) of {source}")
                _patiently(partial(copy, file))

    def _assemble(self, folders: Mapping[str, str], reserved: str, to: str) -> None:
        """Puts the package in `to`, and each of `folders` under `reserved` there."""
        package = self._environ[PACKAGE]
        names = self._copy(package, to) if package.endswith("/") else self._unpack(package, to)
        for name in names:
            if PurePosixPath(name).parts[0] == reserved:
                raise WeightsError(f"the package has {reserved}, where the weights go. Rename it")
        for entry, source in folders.items():
            for name in self._copy(source, f"{to}{reserved}/{entry}/"):
                print(f"copying {name} of {source}")

    def _copy(self, source: str, to: str) -> Iterator[str]:
        """Gives each name before it copies it."""
        files = {name: size for name, size in self._listed(source).items() if is_content(name)}
        if not files:
            raise WeightsError(f"there are no files under {source}")
        bucket, prefix = bucket_and_key(source)
        there = self._listed(to)
        for name, size in files.items():
            if there.get(name) != size:
                yield name
                original = {"Bucket": bucket, "Key": prefix + name}
                # Copying the tags would need more permissions, on the source too.
                plain = {"TaggingDirective": "REPLACE"}
                self._s3.copy(original, *bucket_and_key(to + name), plain, Config=_TRANSFER)

    def _unpack(self, archive: str, to: str) -> Iterator[str]:
        """Gives each name before it uploads it. The archive is streamed, so it needs no disk."""
        bucket, key = bucket_and_key(archive)
        body = self._s3.get_object(Bucket=bucket, Key=key)["Body"]
        with tarfile.open(fileobj=body, mode="r|*") as members:
            for member in members:
                path = PurePosixPath(member.name)
                if member.isdir():
                    continue
                if not member.isfile() or path.is_absolute() or ".." in path.parts:
                    raise WeightsError(
                        f"{member.name} in {archive} is a link, or lies outside the package. "
                        "Make the archive with `raydock package`"
                    )
                yield str(path)
                self._upload(_Forward(members.extractfile(member)), f"{to}{path}")

    def _upload(self, stream: Any, uri: str) -> None:
        self._s3.upload_fileobj(stream, *bucket_and_key(uri), Config=_TRANSFER)

    def _listed(self, uri: str) -> dict[str, int]:
        """The size of each object whose URI starts with `uri`, by the rest of its key."""
        bucket, prefix = bucket_and_key(uri)
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        objects = (each for page in pages for each in page.get("Contents", []))
        return {each["Key"].removeprefix(prefix): each["Size"] for each in objects}


class _Forward:
    """Hides the `seek` of a streamed archive's member, which boto3 would try."""

    def __init__(self, file: Any) -> None:
        self.read = file.read


def _patiently(attempt: Callable[[], Any]) -> Any:
    for pause in PAUSES_S:
        try:
            return attempt()
        except (OSError, HTTPException) as error:
            print(f"{error}; trying again in {pause} s")
            time.sleep(pause)
    return attempt()


def main() -> None:
    expected = (WeightsError, OSError, HTTPException, tarfile.TarError, BotoCoreError, ClientError)
    try:
        Stager(os.environ).run()
    except expected as error:
        sys.exit(f"raydock: error: {error}")


if __name__ == "__main__":
    main()

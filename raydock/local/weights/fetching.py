"""Fetches one entry of `weights` into this machine's cache."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import boto3

from raydock.aws.account import aws_errors
from raydock.environment.weights import Weights
from raydock.s3_uri import bucket_and_key
from raydock.weights.hub import Revision, WeightsError
from raydock.weights.selection import folder_name, is_content
from raydock_runtime import contract
from raydock_runtime.findings import RaydockError

Say = Callable[[str], object]


def has_credentials() -> bool:
    with aws_errors("look for AWS credentials"):
        return boto3.Session().get_credentials() is not None


def fetch(entry: Weights, say: Say) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "raydock/weights")
    try:
        return (_from_hub if entry.on_hub else _from_s3)(entry, cache, say).resolve()
    except (WeightsError, OSError, HTTPException) as error:
        raise RaydockError(
            f"could not fetch {entry.source}: {error}",
            f"A token comes from HF_TOKEN or `hf auth login`. To use a copy that you have, set "
            f"{contract.WEIGHTS} to the folder that holds it.",
        ) from error


def _from_hub(entry: Weights, cache: Path, say: Say) -> Path:
    """Through the Hub's own cache, by hard links: a container cannot follow its symbolic ones."""
    folder = cache / "hub" / folder_name(entry.source, entry.files)
    if folder.is_dir():
        return folder
    from huggingface_hub import constants, get_token, hf_hub_download

    if constants.HF_HUB_OFFLINE:
        raise WeightsError("HF_HUB_OFFLINE is set")
    files = Revision(entry.source, get_token()).files(entry.files)
    say(f"Fetching {entry.source} ({sum(file.size for file in files) / 1e9:.2f} GB)")
    repository, commit = entry.source.removeprefix("hf://").split("@")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        whole = Path(scratch, "whole")
        for file in files:
            try:
                cached = hf_hub_download(
                    repository, file.path, revision=commit, endpoint=os.environ.get("HF_ENDPOINT")
                )
            except Exception as error:
                # Its errors come from three libraries, and share no base.
                raise WeightsError(str(error)) from error
            (whole / file.path).parent.mkdir(parents=True, exist_ok=True)
            try:
                (whole / file.path).hardlink_to(Path(cached).resolve())
            except OSError:
                shutil.copyfile(cached, whole / file.path)
        # Another run may have finished first.
        with suppress(OSError):
            whole.rename(folder)
    return folder


def _from_s3(entry: Weights, cache: Path, say: Say) -> Path:
    """Under a name that follows the objects' versions, so that a changed one is fetched."""
    bucket, prefix = bucket_and_key(entry.source)
    with aws_errors(f"fetch {entry.source}"):
        s3 = boto3.client("s3")
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        listed = {
            each["Key"].removeprefix(prefix): each for each in pages.search("Contents") if each
        }
        tags = {name: each["ETag"] for name, each in listed.items() if is_content(name)}
        if not tags:
            raise WeightsError("there are no files under it")
        folder = cache / "s3" / bucket / hashlib.sha256(repr(tags).encode()).hexdigest()[:16]
        for name in (name for name in tags if not (folder / name).exists()):
            say(f"Fetching {entry.source}{name}")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            s3.download_file(bucket, prefix + name, str(folder / name))
    return folder

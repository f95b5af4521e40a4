"""Lists and streams the files of one commit on the Hub.

huggingface_hub would have to be installed in each build, beside the token, and writes to disk.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.client import HTTPResponse
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urljoin, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from raydock.weights.selection import choose

_TIMEOUT_S = 60


class WeightsError(Exception):
    """A fault that another attempt would meet again."""


@dataclass(frozen=True)
class HubFile:
    path: str
    size: int
    # The Hub lists it for large files alone.
    sha256: str | None


@dataclass(frozen=True)
class Revision:
    source: str
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        # http.client would quote a header that it refuses, in a traceback.
        if self.token and not re.fullmatch(r"[\w.~+/=-]+", self.token, re.ASCII):
            raise WeightsError("the token's secret must hold the token alone, not JSON or lines")

    def files(self, patterns: Sequence[str] = ()) -> list[HubFile]:
        """The files to take."""
        listed = {
            each["path"]: HubFile(each["path"], each["size"], each.get("lfs", {}).get("oid"))
            for each in self._tree()
            if each["type"] == "file"
        }
        for pattern in patterns or ["*"]:
            if not choose(listed, [pattern]):
                raise WeightsError(f"no file of {self.source} matches {pattern}")
        return [listed[path] for path in choose(listed, patterns)]

    @contextmanager
    def open(self, file: HubFile) -> Iterator["_Checked"]:
        with self._get(self._url("{}/resolve/{}/") + quote(file.path)) as response:
            yield _Checked(response, file)

    def _tree(self) -> Iterator[Any]:
        url = self._url("api/models/{}/tree/{}?recursive=true")
        while True:
            with self._get(url) as response:
                yield from json.load(response)
                more = re.search(r'<([^>]+)>; *rel="next"', response.headers.get("Link", ""))
            if not more:
                return
            url = urljoin(url, more[1])

    def _url(self, path: str) -> str:
        return f"{_endpoint()}/{path.format(*self.source.removeprefix('hf://').split('@'))}"

    def _get(self, url: str) -> HTTPResponse:
        request = Request(url, headers={"User-Agent": "raydock"})
        try:
            opener = build_opener(_Authorising(self.token))
            response: HTTPResponse = opener.open(request, timeout=_TIMEOUT_S)
        except HTTPError as error:
            if error.code not in (401, 403, 404):
                raise
            access = (
                "that the token's account has accepted the model's terms"
                if self.token
                else "give a token for a gated or private model"
            )
            raise WeightsError(
                f"the Hub answers {error.code} for {self.source}. "
                f"Check the name and the commit, and {access}"
            ) from None
        return response


def _endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


class _Authorising(HTTPRedirectHandler):
    """Gives the token to the Hub, and not to the storage that it redirects to."""

    def __init__(self, token: str | None) -> None:
        self._token = token

    def http_request(self, request: Request) -> Request:
        if self._token and urlsplit(request.full_url)[:2] == urlsplit(_endpoint())[:2]:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        return request

    https_request = http_request


class _Checked:
    """A stream that fails before it gives the end of a short or damaged file."""

    def __init__(self, response: HTTPResponse, file: HubFile) -> None:
        self._response, self._file = response, file
        self._digest, self._size = hashlib.sha256(), 0

    def read(self, size: int = -1) -> bytes:
        data = self._response.read(size if size >= 0 else None)
        self._digest.update(data)
        self._size += len(data)
        file = self._file
        if self._size >= file.size or size < 0 or len(data) < size:
            if self._size != file.size:
                raise ConnectionError(f"{file.path} has {self._size} bytes, not {file.size}")
            if file.sha256 not in (None, self._digest.hexdigest()):
                raise ConnectionError(f"{file.path} does not have the SHA-256 that the Hub lists")
        return data

"""A model's files on the Hugging Face Hub.

The library's own readers are not used. They take a whole file from a mirror that ignores `Range`,
wait as long as a download may, and ask the Hub about the calling program for its telemetry.
"""

import time
from pathlib import Path

import httpx2
from huggingface_hub import (
    constants,
    errors,
    get_session,
    get_token,
    hf_hub_url,
    hf_raise_for_status,
)
from huggingface_hub import try_to_load_from_cache as cached_file

from raydock_runtime.codes import Code
from raydock_runtime.llm.sizing.checkpoint import CannotTellError, Checkpoint
from raydock_runtime.llm.sizing.reading import read_checkpoint
from raydock_runtime.llm.sizing.reading.folder import FolderFiles

REQUEST_SECONDS = 5.0
MODEL_SECONDS = 30.0

_TOKEN = "set HF_TOKEN or run `hf auth login`"


def read_from_hub(
    repository: str, revision: str | None = None, *, offline: bool = False
) -> Checkpoint:
    """Offline, or with HF_HUB_OFFLINE, it reads a copy that was downloaded before."""
    try:
        if not (offline or constants.is_offline_mode()):
            return read_checkpoint(HubFiles(repository, revision))
        config = cached_file(repository, "config.json", revision=revision)
    except errors.HFValidationError:
        remedy = "Write it as owner/name, or name a folder of the package."
        reason = "that is not the name of a model on the Hub"
        raise CannotTellError(reason, remedy, code=Code.MODEL_NOT_FOUND) from None
    except errors.OIDCError:
        raise CannotTellError("signing in to the Hub failed", "Set HF_TOKEN.") from None
    except OSError:
        config = None
    cause = "--offline" if offline else "HF_HUB_OFFLINE"
    unasked = CannotTellError(f"the Hub is not asked with {cause}", f"Run it without {cause}.")
    if not isinstance(config, str):
        raise unasked
    try:
        return read_checkpoint(FolderFiles(Path(config).parent))
    except CannotTellError:
        raise unasked from None


class HubFiles:
    def __init__(self, repository: str, revision: str | None = None) -> None:
        self._repository, self._revision = repository, revision
        self._deadline = time.monotonic() + MODEL_SECONDS
        self._headers = {"user-agent": "raydock", "accept-encoding": "identity"}
        if not constants.HF_HUB_DISABLE_IMPLICIT_TOKEN and (token := get_token()):
            if not (token.isascii() and token.isprintable()):
                raise CannotTellError("the Hub's token has a stray character", "Copy it again.")
            self._headers["authorization"] = f"Bearer {token}"

    def unindexed(self) -> list[str]:
        return ["model.safetensors"]

    def head(self, name: str, size: int) -> bytes | None:
        try:
            return self._fetch(name, size)
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.HfHubHTTPError as error:
            status = error.response.status_code
            if status == httpx2.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                return b""
            # A mirror need not say whether it lacks the file or the model.
            if status == 404 and type(error) is errors.HfHubHTTPError and name != "config.json":
                return None
            raise self._refusal(error) from None
        except errors.OfflineModeIsEnabled:
            raise CannotTellError("the Hub is not asked with HF_HUB_OFFLINE") from None
        except errors.HFValidationError:
            raise
        # The last two are a proxy that the client cannot use, such as SOCKS without its library.
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ImportError, ValueError) as error:
            slow = isinstance(error, httpx2.TimeoutException | TimeoutError)
            reason = "the Hub did not answer in time" if slow else "the Hub cannot be reached"
            raise CannotTellError(
                reason, "Check the network and its proxy, or use --offline."
            ) from None

    def _fetch(self, name: str, size: int) -> bytes:
        url = hf_hub_url(self._repository, name, revision=self._revision)
        headers = self._headers | {"range": f"bytes=0-{size - 1}"}
        content = bytearray()
        self._keep_to_the_deadline()
        with get_session().stream("GET", url, headers=headers, timeout=REQUEST_SECONDS) as response:
            hf_raise_for_status(response)
            for chunk in response.iter_bytes():
                content += chunk
                # A range is read to its end, so that its connection can be used again.
                if len(content) > size:
                    break
                self._keep_to_the_deadline()
        return bytes(content[:size])

    def _keep_to_the_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError

    def _refusal(self, error: errors.HfHubHTTPError) -> CannotTellError:
        status = error.response.status_code
        if isinstance(error, errors.GatedRepoError):
            return CannotTellError("it is gated", f"Accept its terms on the Hub, then {_TOKEN}.")
        if isinstance(error, errors.RevisionNotFoundError):
            reason = f"it has no revision {self._revision}"
            remedy = "Copy the commit from the model's page."
            return CannotTellError(reason, remedy, code=Code.MODEL_NOT_FOUND)
        if isinstance(error, errors.RepositoryNotFoundError):
            remedy = f"Check the spelling. If it is private, {_TOKEN}."
            return CannotTellError("the Hub has no such model", remedy, code=Code.MODEL_NOT_FOUND)
        if status == httpx2.codes.NOT_FOUND:
            reason = "the Hub has no such model, or no config.json for it"
            return CannotTellError(reason, "Check the spelling.", code=Code.MODEL_NOT_FOUND)
        denied = status in (httpx2.codes.UNAUTHORIZED, httpx2.codes.FORBIDDEN)
        remedy = "Check the name, and that HF_TOKEN may read it." if denied else "Try again later."
        return CannotTellError(f"the Hub answered with status {status}", remedy)

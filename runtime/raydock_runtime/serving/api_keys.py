"""The keys that callers must send: reading them, and following the secret that holds them."""

import hashlib
import json
import re
import threading
import time
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field

from raydock_runtime import contract
from raydock_runtime.findings import RaydockError
from raydock_runtime.host.log import log
from raydock_runtime.host.secrets import fetch_secret

STRONG_LENGTH = 16
# Visible ASCII, but for what quotes or separates in a header.
_KEY = re.compile(r"[!#-+\--\[\]-~]{1,1024}")
_COMMENT = re.compile(r"(^|\s)#.*")
_QUOTED = re.compile(r"^([\"'])(.*)\1$")
_WRITE_KEYS = "Put one key on each line. `openssl rand -hex 32` makes one."


@dataclass(frozen=True)
class KeyList:
    keys: tuple[str, ...] = field(repr=False)
    # These name a place in the text, and never quote it.
    warnings: tuple[str, ...]

    @property
    def digests(self) -> frozenset[str]:
        return frozenset(hashlib.sha256(key.encode()).hexdigest().upper() for key in self.keys)


def read_keys(text: str, *, secret: str | None = None) -> KeyList:
    """The keys in the variable, or in the secret of that name.

    A bad line is passed over, since refusing the whole would keep a removed key alive.
    """
    source = f"the secret {secret}" if secret else contract.API_KEYS
    keys, warnings = [], []
    for place, line, alone in _lines(text.removeprefix("\ufeff"), source):
        parts = [_QUOTED.sub(r"\2", part.strip()) for part in _COMMENT.sub("", line).split(",")]
        parts = list(filter(None, parts))
        for part in parts:
            weak = len(part) < STRONG_LENGTH
            if not _KEY.fullmatch(part):
                problem = "is ignored: a key is visible ASCII, with no space, quote or backslash"
            # It could be a label beside the key, or a piece of a password that has a comma.
            elif weak and secret and (len(parts) > 1 or not alone):
                problem = f"is ignored where it has under {STRONG_LENGTH} characters"
            else:
                keys.append(part)
                problem = f"has a key of under {STRONG_LENGTH} characters" if weak else ""
            if problem:
                warnings.append(f"{place} of {source} {problem}")
    return KeyList(tuple(dict.fromkeys(keys)), tuple(dict.fromkeys(warnings)))


def _lines(text: str, source: str) -> Iterator[tuple[str, str, bool]]:
    """Each line's place, its text, and whether it is from plain text."""
    if not text.lstrip().startswith(("{", "[")):
        for number, line in enumerate(text.splitlines(), 1):
            yield f"line {number}", line, True
        return
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError):
        raise RaydockError(f"{source} starts as JSON does, but is not JSON", _WRITE_KEYS) from None
    for number, value in enumerate(stored.values() if isinstance(stored, dict) else stored, 1):
        for each in value if isinstance(value, list) else [value]:
            for line in each.splitlines() if isinstance(each, str) else ():
                yield f"value {number}", line, False


def require_keys(found: KeyList, secret: str | None = None) -> KeyList:
    if not found.keys:
        source = f"the secret {secret}" if secret else contract.API_KEYS
        causes = "".join(f"; {warning}" for warning in found.warnings[:3])
        raise RaydockError(f"{source} holds no key, so no one could call{causes}", _WRITE_KEYS)
    return found


class ApiKeys:
    """Takes the keys out of `environ`, so that no child process has them."""

    def __init__(self, environ: MutableMapping[str, str], refresh_s: float) -> None:
        text = environ.pop(contract.API_KEYS, "")
        secret = environ.pop(contract.API_KEYS_SECRET, None)
        environ.pop(contract.CALLERS_API_KEY, None)
        self.digests: frozenset[str] = frozenset()
        self._found: KeyList | None = None
        self._failure: RaydockError | None = None
        if secret is None:
            self._use(require_keys(read_keys(text)))
        else:
            # A slow answer must hold up neither a signal nor the routing.
            threading.Thread(target=self._follow, args=[secret, refresh_s], daemon=True).start()

    def are_known(self) -> bool:
        """Whether the first reading is over. Raises RaydockError if it gave no key."""
        if self._found is None and self._failure:
            raise self._failure
        return self._found is not None

    def _follow(self, secret: str, refresh_s: float) -> None:
        while True:
            self.read(secret)
            if self._found is None:
                return
            time.sleep(refresh_s)

    def read(self, secret: str) -> None:
        try:
            found = read_keys(fetch_secret("api_keys", secret), secret=secret)
            self._use(found if self._found else require_keys(found, secret))
        except RaydockError as error:
            self._fail(error)
        # If this thread ended, a removed key would go on working, and nothing would say so.
        except Exception as error:
            self._fail(RaydockError(f"could not read the secret {secret}: {type(error).__name__}"))

    def _fail(self, error: RaydockError) -> None:
        if self._found and not self._failure:
            log(f"warning: the API keys stay as they were: {error.findings[0].message}")
        self._failure = error

    def _use(self, found: KeyList) -> None:
        if found != self._found or self._failure:
            for warning in found.warnings:
                log(f"warning: {warning}")
            count = len(found.keys)
            log(f"API keys in use: {count}" if count else "warning: no API key, so no one can call")
        self.digests, self._found, self._failure = found.digests, found, None

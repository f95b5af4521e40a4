"""Answers from AWS that are slow to get and the same for everyone: prices, and quotas' codes."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any


class Cache:
    """A JSON file that may be absent, damaged or read-only, none of which stops a command."""

    def __init__(self, name: str) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        self._path = Path(home, "raydock", f"{name}.json")
        self.entries: dict[str, Any] = {}
        with suppress(OSError, ValueError, TypeError):
            self.entries = {**json.loads(self._path.read_bytes())}

    def update(self, entries: dict[str, Any]) -> None:
        self.entries |= entries
        draft = self._path.with_suffix(f".{os.getpid()}")
        with suppress(OSError):
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(json.dumps(self.entries))
            draft.replace(self._path)

"""Numbers and switches from environment variables. A bad value is refused by name."""

import math
from collections.abc import Mapping
from typing import TypeVar

from raydock_runtime.findings import RaydockError

_Number = TypeVar("_Number", int, float)

_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


def read_switch(environ: Mapping[str, str], name: str, default: bool = False) -> bool:
    text = environ.get(name, "").strip().lower() or str(int(default))
    if text not in _YES + _NO:
        raise RaydockError(f"{name} is {environ[name]!r}", "Set it to 1 or 0.")
    return text in _YES


def read_number(
    environ: Mapping[str, str], name: str, kind: type[_Number], most: float = math.inf
) -> _Number | None:
    """A positive number, or None where the variable is not set."""
    text = environ.get(name, "").strip()
    if not text:
        return None
    try:
        if 0 < (value := kind(text)) <= most:
            return value
    except ValueError:
        pass
    noun = "a whole number" if kind is int else "a number"
    bound = f", and {most} at most" if most < math.inf else ""
    raise RaydockError(f"{name} is {text!r}", f"Set it to {noun} above 0{bound}.")

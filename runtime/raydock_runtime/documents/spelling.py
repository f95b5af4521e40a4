"""What a mistyped name was meant to be."""

import difflib
from collections.abc import Iterable


def nearest(word: object, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The choice closest to `word`, whatever its letter case and separators."""
    by_fold = {_fold(choice): choice for choice in choices}
    matches = difflib.get_close_matches(_fold(str(word)[:100]), by_fold, n=1, cutoff=cutoff)
    return by_fold[matches[0]] if matches else None


def suggestion(word: object, choices: Iterable[str]) -> str:
    """A remedy that names the nearest choice or, if none is near, all of them."""
    names = list(choices)
    if isinstance(word, str) and (match := nearest(word, names)):
        return f"Did you mean {match}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def _fold(word: str) -> str:
    return "".join(filter(str.isalnum, word.casefold()))

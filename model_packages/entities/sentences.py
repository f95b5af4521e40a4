"""Cuts a text into sentences, and remembers where each began."""

import re

# A blank line, or a space after a stop that ends neither an initial nor a title.
BOUNDARY = re.compile(
    r"""
      \n[^\S\n]*\n
    | (?<=[.!?]) (?<!\b[A-Z]\.) (?<!\b(?:Mr|Ms|Dr|St|Mt)\.) (?<!\bMrs\.) (?<!\bProf\.) \s
    """,
    re.VERBOSE,
)


def split_sentences(text: str) -> list[tuple[int, str]]:
    starts = [0, *(boundary.end() for boundary in BOUNDARY.finditer(text))]
    ends = [*starts[1:], len(text)]
    pieces = [(start, text[start:end]) for start, end in zip(starts, ends, strict=True)]
    return [(start, piece) for start, piece in pieces if piece.strip()]

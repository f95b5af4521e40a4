"""Splits a text into sentences, each with its offset in the text."""

import re

# A blank line, or a space after . ! or ?, except after an initial or a title such as Dr.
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

"""Makes what a model wrote safe to show."""

import re

# Control characters but tab and line feed, and the halves of characters that JSON can spell.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells out control characters, which could move the cursor or write to the clipboard."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r", ""))

"""The block of bash arrays by which user-data tells an EC2 host what to run."""

import re
from collections.abc import Mapping, Sequence


def quote(text: str) -> str:
    """One bash word, on one line of ASCII, so that no text can end a quote or a here-document."""
    escaped = re.sub(rb"[^ -~]|['\\]", lambda byte: b"\\x%02x" % ord(byte[0]), text.encode())
    return f"$'{escaped.decode()}'"


def render_settings(settings: Mapping[str, str | Sequence[str]]) -> str:
    return "\n".join(
        f"{name}={quote(value)}"
        if isinstance(value, str)
        else f"{name}=({' '.join(map(quote, value))})"
        for name, value in settings.items()
    )


def parse_settings(user_data: str) -> dict[str, list[str]]:
    """The words of each setting that `render_settings` wrote somewhere in `user_data`."""
    lines = re.findall(r"^([A-Z_]+)=(\$'.*|\(.*\))$", user_data, re.MULTILINE)
    return {name: list(map(_unescape, re.findall(r"\$'(.*?)'", words))) for name, words in lines}


def _unescape(word: str) -> str:
    return word.encode().decode("unicode_escape").encode("latin-1").decode()

"""Writes the table of codes in docs/checks.md: python -m tests.raydock.checks.reference"""

import re
from pathlib import Path

from raydock_runtime.codes import Code

PAGE = Path(__file__).parents[3] / "docs/checks.md"


def refreshed(page):
    rows = "".join(f"| `{code}` | {code.value} |\n" for code in Code)
    before, after = re.split(r"<!-- codes -->\n(?:\|.*\n)*", page)
    return f"{before}<!-- codes -->\n| Code | Meaning |\n|---|---|\n{rows}{after}"


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))

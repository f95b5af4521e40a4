"""A host's user-data: boot.sh, carrying the files that it leaves on the host."""

import re
from collections.abc import Mapping, Sequence
from importlib.resources import files

from raydock.host_settings import render_settings

_FILES = ("container.sh", "raydock.service", "watchdog.sh", "raydock-watchdog.service")
# Carried only beside a setting.
_WITH = {"WEIGHTS": ("weights.sh",), "RECLAIM_SECONDS": ("reclaim.sh", "raydock-reclaim.service")}


def user_data(settings: Mapping[str, str | Sequence[str]]) -> str:
    """The script, less the first line, which the CDK writes."""
    names = [*_FILES, *(name for key, more in _WITH.items() if key in settings for name in more)]
    carried = {"settings.sh": f"{render_settings(settings)}\n"} | {n: _text(n) for n in names}
    writes = "".join(f"cat >{name} <<'END'\n{text}END\n" for name, text in carried.items())
    return _text("boot.sh").removeprefix("#!/bin/bash\n").replace("# @FILES@\n", writes)


def _text(name: str) -> str:
    """Without comments and indentation, since the scripts share 16 KB with the user's settings."""
    text = (files("raydock_stacks.ec2") / "on_host" / name).read_text("ascii")
    return re.sub(r"^ *# (?!shellcheck |@FILES@).*\n|^ +|^\n", "", text, flags=re.MULTILINE)

"""A host's user-data: boot.sh, carrying the files that it leaves on the host."""

from collections.abc import Mapping, Sequence
from importlib.resources import files

from raydock.host_settings import render_settings

_FILES = ("container.sh", "raydock.service", "watchdog.sh", "raydock-watchdog.service")


def user_data(settings: Mapping[str, str | Sequence[str]]) -> str:
    """The script, less the first line, which the CDK writes."""
    carried = {"settings.sh": f"{render_settings(settings)}\n"} | {n: _text(n) for n in _FILES}
    writes = "".join(f"cat >{name} <<'END'\n{text}END\n" for name, text in carried.items())
    return _text("boot.sh").removeprefix("#!/bin/bash\n").replace("# @FILES@\n", writes)


def _text(name: str) -> str:
    return (files("raydock_stacks.ec2") / "on_host" / name).read_text("ascii")

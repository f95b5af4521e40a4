"""HAProxy's admin socket: orders, and what it knows of its queues and requests."""

import csv
import re
import socket
from pathlib import Path
from typing import Literal, NamedTuple

from raydock_runtime.findings import RaydockError

_PATIENCE_S = 30
_CONSENT = ("", "New server registered.")
_SESSION = re.compile(r"^(0x\w+): \S+ \S+ fe=(\S+) be=(\S+) srv=(\S+) (.*)", re.MULTILINE)
# The time left to write to the caller (`wex`) runs only while HAProxy cannot. State 8 of the other
# side is a connection to the replica that is still open.
_UNREAD = re.compile(r"scf=\[[^\]]*wex=[^\]]+\] scb=\[8,")


class Session(NamedTuple):
    """HAProxy's word for a request under way."""

    id: str
    frontend: str
    backend: str
    server: str
    # Its caller is not reading the response as fast as it comes.
    unread: bool


class Admin:
    def __init__(self, scratch: Path) -> None:
        self.socket = scratch / "admin.sock"

    def order(self, command: str) -> None:
        if (reply := self.ask(command).strip()) not in _CONSENT:
            raise RaydockError(f"HAProxy refused `{command}`: {reply}")

    def set_variable(self, name: str, value: int | str) -> None:
        kind = "int" if isinstance(value, int) else "str"
        self.order(f"experimental-mode on; set var proc.{name} {kind}({value})")

    def edit_list(self, edit: Literal["add", "del"], file: Path, entry: str) -> None:
        """Changes the list that HAProxy loaded from `file`, in every rule that names it."""
        name = re.sub(r"[\\\s;]", r"\\\g<0>", str(file))
        self.order(f"{edit} acl {name} {entry}")

    def queue_lengths(self) -> dict[str, int]:
        """How many requests wait for a slot, by backend."""
        backends = csv.DictReader(self.ask("show stat -1 2 -1").splitlines())
        return {backend["# pxname"]: int(backend["qcur"]) for backend in backends}

    def requests(self) -> list[Session]:
        """Those under way, oldest first."""
        return [
            Session(id, frontend, backend, server, unread=bool(_UNREAD.search(rest)))
            for id, frontend, backend, server, rest in _SESSION.findall(self.ask("show sess"))
        ]

    def ask(self, command: str) -> str:
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(_PATIENCE_S)
                connection.connect(str(self.socket))
                connection.sendall(f"{command}\n".encode())
                return connection.makefile().read()
        except OSError as error:
            raise RaydockError(f"HAProxy did not answer `{command}`: {error}") from error

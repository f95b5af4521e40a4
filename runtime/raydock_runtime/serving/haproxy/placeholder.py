"""Keeps each backend's placeholder server full, so that requests wait when it has no replica."""

import socket
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from raydock_runtime.serving.haproxy.config import PLACEHOLDER_SOCKET
from raydock_runtime.serving.relay import INNER_SOCKET


class Placeholders(ExitStack):
    """A request for each backend, whose caller and server are both this object."""

    def __init__(self, backends: Iterable[str], scratch: Path) -> None:
        super().__init__()
        self._pairs = []
        with socket.create_server(str(scratch / PLACEHOLDER_SOCKET), family=socket.AF_UNIX) as door:
            for backend in backends:
                caller = self.enter_context(socket.socket(socket.AF_UNIX))
                caller.connect(str(scratch / INNER_SOCKET))
                caller.sendall(f"GET / HTTP/1.1\r\nx-raydock-fill: {backend}\r\n\r\n".encode())
                server = self.enter_context(door.accept()[0])
                server.recv(4096)
                server.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
                self._pairs.append((caller, server))

    def keep_alive(self) -> None:
        """HAProxy's longest timeout is 24 days of silence."""
        for caller, server in self._pairs:
            server.sendall(b"1\r\n.\r\n")
            caller.recv(4096)

"""Joins standard input and output to a loopback port. It runs where the runtime does, on any
image's Python, so it imports nothing of ours."""

import os
import socket
import sys
from contextlib import suppress
from threading import Thread

_BLOCK = 2**16


def _send(connection: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, _BLOCK):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    with suppress(OSError), socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as runtime:
        Thread(target=_send, args=[runtime], daemon=True).start()
        while answer := runtime.recv(_BLOCK):
            sys.stdout.buffer.write(answer)
            sys.stdout.buffer.flush()

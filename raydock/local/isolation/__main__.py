"""Runs a runtime that has no network, and stands in for it on this machine's loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from threading import Thread

from raydock.local.isolation.namespace import leave_the_network
from raydock_runtime.host.machine import LOOPBACK
from raydock_runtime.host.processes import spawn


def main(port: int, command: list[str], bridge: list[str], *, unshare: bool) -> int:
    listener = socket.create_server((LOOPBACK, port))
    if unshare:
        leave_the_network()
    runtime = spawn(command, os.environ)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: runtime.send_signal(received))
    Thread(target=_accept, args=[listener, bridge], daemon=True).start()
    return runtime.wait()


def _accept(listener: socket.socket, bridge: list[str]) -> None:
    while True:
        with listener.accept()[0] as caller:
            # Until the runtime is up, each one fails, and the caller sees a closed connection.
            line = caller.fileno()
            subprocess.Popen(bridge, stdin=line, stdout=line, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    sys.exit(main(**json.loads(sys.argv[1])))

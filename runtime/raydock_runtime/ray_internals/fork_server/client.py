"""What the raylet runs for each worker: ADDRESS setup_worker.py default_worker.py OPTIONS."""

import json
import os
import socket
import sys

address, *command = sys.argv[1:]

# A runtime_env may change the interpreter, its libraries or variables that are read on import.
if any(
    option.startswith("--serialized-runtime-env-context=") and not option.endswith("={}")
    for option in command
):
    os.execv(sys.executable, [sys.executable, *command])

with socket.socket(socket.AF_UNIX) as server:
    server.connect(address)
    server.sendall(json.dumps({"command": command[1:], "environ": dict(os.environ)}).encode())

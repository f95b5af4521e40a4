"""The command, as a user's terminal would show it."""

import sys
from dataclasses import dataclass

from typer.testing import CliRunner

from raydock.cli.main import app
from raydock_runtime.findings import RaydockError

COMMAND = [sys.executable, "-m", "raydock"]


@dataclass
class Shown:
    status: int
    out: bytes
    err: str

    @property
    def text(self):
        return self.out.decode()


def raydock(*arguments, stdin=b""):
    result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin)
    error = result.exception
    if error and not isinstance(error, RaydockError | SystemExit):
        raise error
    message = f"{error}\n" if isinstance(error, RaydockError) else ""
    return Shown(result.exit_code, result.stdout_bytes, result.stderr + message)

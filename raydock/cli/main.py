"""The command tree."""

import os
import sys

import typer

from raydock.cli import batch, check, init, invoke, load, package, rehearse, serve, status
from raydock_runtime.findings import RaydockError

app = typer.Typer(
    name="raydock",
    help="Take a Ray Serve model package to AWS. The CDK CLI deploys; this does the rest.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(init.init)
app.command()(check.check)
app.command()(serve.serve)
app.command()(rehearse.rehearse)
app.command()(package.package)
app.command()(invoke.invoke)
app.command()(load.load)
app.command()(status.status)
app.add_typer(batch.app, name="batch")


def main() -> None:
    try:
        app()
    except RaydockError as error:
        if os.environ.get("RAYDOCK_TRACEBACK"):
            raise
        sys.exit(str(error))

"""`raydock batch`: LLM batch jobs, here or on AWS."""

import typer

from raydock_runtime.batch.command import run

app = typer.Typer(help="Run an LLM over a data set, here or on AWS.", no_args_is_help=True)
app.command()(run)

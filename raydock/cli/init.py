import shlex
from pathlib import Path
from typing import Annotated

import typer


def init(
    folder: Annotated[Path, typer.Argument(help="Where to put it. Its name names the project.")],
) -> None:
    """Create a project that rehearses as it is.

    It holds the CDK app, `environments/dev.yaml` and one light package. Its `requirements.txt`
    names the source that this Raydock was installed from. No file is ever overwritten.
    """
    from raydock.scaffold.project import create_project

    for finding in create_project(folder):
        typer.echo(finding, err=True)
    typer.echo(f"Created {folder}. Next:\n  cd {shlex.quote(str(folder))}\n  raydock rehearse")

import signal
from typing import Annotated

import typer


def rehearse(
    env: Annotated[str, typer.Argument(help="A name under environments/, or a file.")] = "dev",
    service: Annotated[
        list[str] | None,
        typer.Option("--service", "-s", metavar="NAME", help="Only this service. May be repeated."),
    ] = None,
    docker: Annotated[
        bool, typer.Option("--docker", help="Build each service's image, and run that.")
    ] = False,
) -> None:
    """Boot each service here, from what would be deployed.

    It synthesises the stacks. Then, for each service, it unpacks the synthesised archive, starts
    the production runtime on loopback with the synthesised variables and the instance type's CPU
    count, waits for health, and sends the package's sample request. It needs Node, but no AWS
    account, and names what it could not rehearse. The exit status is 1 if any service fails.
    """
    from raydock.environment.loader import load_environment
    from raydock.local import rehearsal

    # So that a cancelled CI job stops the runtime and removes its files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not rehearsal.rehearse(load_environment(env), service or (), docker=docker):
        raise typer.Exit(1)

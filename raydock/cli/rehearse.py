import signal
import tempfile
import time
from pathlib import Path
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
    from rich.console import Console

    from raydock.assembly import synthesise
    from raydock.aws import deploy_command
    from raydock.client.targets import require_service
    from raydock.environment.loader import load_environment
    from raydock.rehearsal.run import Rehearsal
    from raydock_runtime.findings import RaydockError

    # So that a cancelled CI job stops the runtime and removes its files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    environment = load_environment(env)
    names = list(dict.fromkeys(service or environment.services))
    for name in names:
        require_service(environment, name)
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    rehearsal = Rehearsal(environment, console, docker)
    passed, failed = 0, []
    with tempfile.TemporaryDirectory(prefix="raydock-assembly-") as outdir:
        console.print(f"{environment.name}: {environment.region}", style="bold")
        began = time.monotonic()
        with rehearsal.step("Synthesising"):
            synthesised = synthesise(environment, Path(outdir))
        rehearsal.say(f"Synthesised in {time.monotonic() - began:.1f} s")
        for name in names:
            entry = environment.services[name]
            console.print(f"\n{name}: {entry.target}, {entry.instance_type}", style="bold")
            try:
                passed += rehearsal.run(synthesised[name])
            except RaydockError as error:
                rehearsal.say(error, "red")
                failed.append(name)

    console.print("\nNot rehearsed: IAM, quotas, networking, scaling and the instance's memory.")
    if not docker:
        console.print("Not rehearsed: the images. --docker builds and runs them.")
    if jobs := ", ".join(environment.jobs):
        console.print(f"Not rehearsed: jobs ({jobs}). `raydock batch run` tries one here.")
    if failed:
        console.print(f"\nFailed: {', '.join(failed)}", style="bold red")
        raise typer.Exit(1)
    console.print(
        f"\n{passed} of {len(names)} rehearsed, and none failed. To deploy:", style="bold"
    )
    console.print(f"  {deploy_command(environment)}")

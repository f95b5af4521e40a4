import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from raydock.aws.status import StackState


def status(
    env: Annotated[str, typer.Argument(help="A name under environments/, or a file.")] = "dev",
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Show what an environment has running, and so billing.

    It lists each stack with its endpoints, hosts, active jobs, load balancers and NAT gateways.
    A stack whose entry has left the file is listed too, with the command that deletes it, since
    `cdk destroy` no longer sees it.
    """
    from raydock.aws.account import Account
    from raydock.aws.status import read_status
    from raydock.environment.loader import load_environment

    account = Account(load_environment(env))
    region = account.environment.region
    stacks = read_status(account)
    if as_json:
        report = {"version": 1, "account": account.id, "region": region}
        typer.echo(json.dumps(report | {"stacks": [asdict(stack) for stack in stacks]}))
        return
    typer.echo(f"{account.environment.name}: account {account.id}, {region}\n")
    for stack in stacks:
        typer.echo("\n".join(_lines(stack, region)))
    billing = [stack.name for stack in stacks if any(r.billing for r in stack.resources)]
    typer.echo(f"\nBilling by the hour: {', '.join(billing) or 'nothing'}")


def _lines(stack: "StackState", region: str) -> Iterator[str]:
    yield f"{typer.style(stack.name, bold=True)}  {stack.state}  {stack.reason}".rstrip()
    if stack.url:
        yield f"  {stack.url}"
    for resource in stack.resources:
        yield f"  {resource.kind} {resource.name}: {resource.state}"
    if not stack.in_file:
        yield typer.style("  No longer in the environment file. To delete it:", fg="yellow")
        yield f"    aws cloudformation delete-stack --stack-name {stack.name} --region {region}"

"""`raydock policy`: what your own key and roles must allow."""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from raydock_runtime.findings import RaydockError

app = typer.Typer(help="Print what your own KMS key and roles must allow.", no_args_is_help=True)
Env = Annotated[str, typer.Argument(help="An environment's name, or its file.")]


@app.command()
def key(env: Env) -> None:
    """Print the statements to add to the policy of the environment's kms_key."""
    from raydock.aws.policies.key import key_statements
    from raydock.environment.loader import load_environment

    typer.echo(json.dumps(key_statements(load_environment(env)), indent=2))


@app.command()
def role(
    env: Env,
    name: Annotated[str, typer.Argument(help="A name under its `services` or `jobs`.")],
    trust: Annotated[bool, typer.Option("--trust", help="Print the trust policy instead.")] = False,
    instances: Annotated[
        bool, typer.Option("--instances", help="For a job's instance_role, not its role.")
    ] = False,
    bucket: Annotated[
        str | None, typer.Option(metavar="NAME", help="The foundation stack's Bucket output.")
    ] = None,
) -> None:
    """Print the policy that a service's or job's role needs.

    It is what Raydock's own role would get, widened to every version of the package. It needs
    Node, but no AWS account.
    """
    from raydock import outputs
    from raydock.aws.policies import role as roles
    from raydock.environment.loader import load_environment
    from raydock.local.rehearsal.assembly import SynthesisedStack, synthesise

    environment = load_environment(env)
    principal = roles.principal_of(environment, name, instances=instances)
    if trust:
        typer.echo(json.dumps(roles.trust_policy(principal), indent=2))
        return
    with tempfile.TemporaryDirectory(prefix="raydock-assembly-") as outdir:
        synthesise(environment, Path(outdir), {outputs.OWN_ROLES_CONTEXT: True})
        stack = SynthesisedStack(Path(outdir), environment.stack_name(name))
        if errors := stack.messages("error"):
            raise RaydockError("\n".join((f"the stack of {name} would not deploy:", *errors)))
    needs = roles.role_needs(environment, name, stack.template, principal, bucket or roles.BUCKET)
    printed = json.dumps(needs.policy, indent=2)
    if needs.policy["Statement"]:
        typer.echo(printed)
    for arn in needs.managed_policies:
        typer.echo(f"Attach AWS's policy {arn}", err=True)
    if roles.ACCOUNT in printed:
        typer.echo(f"To fill in {roles.ACCOUNT}, set `account` in the file.", err=True)
    if roles.BUCKET in printed:
        typer.echo(f"To fill in {roles.BUCKET}, deploy the foundation and give --bucket.", err=True)

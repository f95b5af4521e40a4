"""The user's own key and roles, whose policies Raydock can neither read nor change."""

from collections.abc import Iterator

from raydock.checks.problems import Problem, located_at_top
from raydock.environment import Environment, Job, Service
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding


def key_findings(environment: Environment) -> list[Finding]:
    if environment.kms_key is None:
        return []
    message = "the policy of kms_key must admit the services that use it"
    remedy = f"`raydock policy key {environment.name}` prints the statements."
    return [
        located_at_top(
            environment, Problem(Code.POLICY_NEEDED, ("kms_key",), message, remedy, "note")
        )
    ]


def role_problems(environment: Environment, name: str, entry: Service | Job) -> Iterator[Problem]:
    for key, flag in (("role", ""), ("instance_role", " --instances")):
        if (arn := getattr(entry, key, None)) is None:
            continue
        if environment.account not in (None, account := arn.split(":")[4]):
            message = f"{key} is in account {account}, and AWS passes a role only within its own"
            remedy = f"Name a role of {environment.account}."
            yield Problem(Code.INVALID_VALUE, (key,), message, remedy)
        else:
            message = f"{key} is used as it is, so Raydock grants it nothing"
            remedy = f"`raydock policy role {environment.name} {name}{flag}` prints what it needs."
            yield Problem(Code.POLICY_NEEDED, (key,), message, remedy, "note")

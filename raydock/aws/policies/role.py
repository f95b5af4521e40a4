"""What a user's role needs: whatever a template grants the roles that it would stand in for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import boto3

from raydock.environment import Environment, SageMakerService
from raydock_runtime.documents.spelling import suggestion
from raydock_runtime.findings import RaydockError

ACCOUNT, BUCKET = "<ACCOUNT>", "<BUCKET>"
_VERSION = "2012-10-17"
# An uploaded package is named after its content, and the policy must outlast one version.
_DIGEST = re.compile(r"[0-9a-f]{64}(?=\.gz)")


@dataclass(frozen=True)
class RoleNeeds:
    policy: dict[str, Any]
    managed_policies: list[str]


def principal_of(environment: Environment, name: str, *, instances: bool = False) -> str:
    """The AWS service that assumes an entry's `role`, or a job's `instance_role`."""
    if name in environment.jobs:
        return "ec2.amazonaws.com" if instances else "ecs-tasks.amazonaws.com"
    if name not in environment.services:
        raise RaydockError(
            f"{environment.name} has no service or job {name}",
            suggestion(name, [*environment.services, *environment.jobs]),
        )
    if instances:
        raise RaydockError(f"{name} is a service, which has one role", "Drop --instances.")
    endpoint = isinstance(environment.services[name], SageMakerService)
    return "sagemaker.amazonaws.com" if endpoint else "ec2.amazonaws.com"


def trust_policy(principal: str) -> dict[str, Any]:
    assume = {"Effect": "Allow", "Principal": {"Service": principal}, "Action": "sts:AssumeRole"}
    return {"Version": _VERSION, "Statement": [assume]}


def role_needs(
    environment: Environment,
    name: str,
    template: Mapping[str, Any],
    principal: str,
    bucket: str = BUCKET,
) -> RoleNeeds:
    """`template` is that of the entry `name`, with Raydock's own roles in it."""
    resources = template["Resources"]
    roles = {
        id: resource["Properties"]
        for id, resource in resources.items()
        if resource["Type"] == "AWS::IAM::Role"
        and resource["Properties"]["AssumeRolePolicyDocument"] == trust_policy(principal)
    }
    policies = [policy for role in roles.values() for policy in role.get("Policies", ())]
    policies += [
        resource["Properties"]
        for resource in resources.values()
        if resource["Type"] == "AWS::IAM::Policy"
        and any(role.get("Ref") in roles for role in resource["Properties"]["Roles"])
    ]
    values = _Values(environment, name, bucket)
    statements: list[Any] = []
    for policy in policies:
        for statement in map(values.statement, policy["PolicyDocument"]["Statement"]):
            if statement not in statements:
                statements.append(statement)
    managed = [arn for role in roles.values() for arn in role.get("ManagedPolicyArns", ())]
    return RoleNeeds({"Version": _VERSION, "Statement": statements}, values.resolved(managed))


class _Values:
    """Fills in what CloudFormation would, with a pattern for what changes between deploys."""

    def __init__(self, environment: Environment, name: str, bucket: str) -> None:
        region, account = environment.region, _account(environment, name)
        partition = boto3.Session().get_partition_for_region(region)
        self._bucket, self._arn = bucket, f"arn:{partition}:{{}}:{region}:{account}:{{}}"
        self._known = {
            "AWS::Partition": partition,
            "AWS::Region": region,
            "AWS::AccountId": account,
            "AWS::StackId": self._arn.format(
                "cloudformation", f"stack/{environment.stack_name(name)}/*"
            ),
        }

    def statement(self, statement: Mapping[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = self.resolved(statement)
        if "*" in str(found.get("Condition", {}).get("StringEquals")):
            found["Condition"]["StringLike"] = found["Condition"].pop("StringEquals")
        return found

    def resolved(self, value: Any) -> Any:
        match value:
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self.resolved(parts))
            case {"Fn::Sub": str(text)}:
                return re.sub(
                    r"\$\{(.+?)\}", lambda name: self._known[name[1]], self.resolved(text)
                )
            case {"Ref": name}:
                # A job's cluster token, whose name starts with its logical ID.
                return self._known.get(name, self._arn.format("secretsmanager", f"secret:{name}-*"))
            case {"Fn::GetStackOutput": _} | {"Fn::ImportValue": _}:
                return self._bucket
            case dict():
                return {key: self.resolved(each) for key, each in value.items()}
            case list():
                return [self.resolved(each) for each in value]
        return _DIGEST.sub("*", value)


def _account(environment: Environment, name: str) -> str:
    role = (environment.services.get(name) or environment.jobs[name]).role
    return environment.account or (role.split(":")[4] if role else ACCOUNT)

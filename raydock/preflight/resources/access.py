"""The user's own key, roles, boundary and secrets. No secret's value is ever asked for."""

import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from raydock.aws.policies.key import key_statements
from raydock.aws.policies.role import principal_of
from raydock.environment import Job, Service
from raydock.preflight.inquiry import Inquiry, Place
from raydock_runtime.codes import Code

# Without these statements a log group is not made, or a host dies at launch.
_NEEDED_TO_DEPLOY = ("RaydockLogs", "RaydockHostDisks")
_KEY = ("kms_key",)


def check_access(inquiry: Inquiry) -> None:
    environment = inquiry.environment
    if key := environment.kms_key:
        with inquiry.about("kms_key", _KEY, verdict="is enabled, and admits the services"):
            _check_key(inquiry, key)
    if boundary := environment.permissions_boundary:
        at: Place = ("permissions_boundary",)
        with inquiry.about("permissions_boundary", at, verdict="exists"):
            if not inquiry.ask("iam", "get_policy", PolicyArn=boundary, absent="NoSuchEntity"):
                message, remedy = f"there is no policy {boundary}", "Name one of this account."
                inquiry.report(Code.NOT_IN_ACCOUNT, at, message, remedy)
    if login := environment.docker_hub_secret:
        _check_secret(inquiry, ("docker_hub_secret",), login, own_role=False)
    for place, entry in inquiry.entries():
        for key in ("role", "instance_role"):
            if arn := getattr(entry, key, None):
                _check_role(inquiry, (*place, key), arn)
        for at, secret in _secrets(place, entry):
            _check_secret(inquiry, at, secret, own_role=bool(entry.role))


def _check_key(inquiry: Inquiry, arn: str) -> None:
    reply = inquiry.ask("kms", "describe_key", KeyId=arn, absent="NotFoundException")
    if not reply:
        inquiry.report(Code.NOT_IN_ACCOUNT, _KEY, f"there is no key {arn}", "Check the ARN.")
        return
    key = reply["KeyMetadata"]
    if key["KeyState"] != "Enabled":
        first = "Cancel its deletion, then" if "Deletion" in key["KeyState"] else "Run"
        remedy = f"{first}: aws kms enable-key --key-id {arn} --region {inquiry.environment.region}"
        inquiry.report(Code.UNUSABLE_RESOURCE, _KEY, f"kms_key is {key['KeyState']}", remedy)
    elif key["KeySpec"] != "SYMMETRIC_DEFAULT" or key["KeyManager"] != "CUSTOMER":
        message = "kms_key is not a symmetric key of your own"
        inquiry.report(Code.UNUSABLE_RESOURCE, _KEY, message, "Make one: aws kms create-key")
    else:
        _check_key_policy(inquiry, arn)


def _check_key_policy(inquiry: Inquiry, arn: str) -> None:
    """Conditions and denials are not evaluated: this finds the statement that was never added."""
    policy = json.loads(
        inquiry.ask("kms", "get_key_policy", KeyId=arn, PolicyName="default")["Policy"]
    )
    environment = inquiry.environment.model_copy(update={"account": inquiry.account})
    remedy = f"`raydock policy key {environment.name}` prints the statements."
    reported = set()
    for needed in key_statements(environment):
        [principal] = needed["Principal"].values()
        allowed = _allowed(policy, principal)
        lacking = [action for action in needed["Action"] if not _covers(allowed, action)]
        if lacking and principal not in reported:
            reported.add(principal)
            whom = "the disks of jobs" if principal == "*" else principal
            what = ", ".join(lacking) if allowed else "anything"
            message = f"the policy of kms_key does not allow {what} for {whom}"
            fatal = not allowed and needed["Sid"] in _NEEDED_TO_DEPLOY
            inquiry.report(
                Code.POLICY_LACKS, _KEY, message, remedy, "error" if fatal else "warning"
            )


def _allowed(policy: Any, principal: str) -> list[str]:
    """The patterns of the actions that a policy allows a principal."""
    # A policy may give an account by its number.
    names = {principal, "*", *(principal.split(":")[4:5] if principal.endswith(":root") else ())}
    actions = []
    for statement in _as_list(policy["Statement"]):
        named = statement.get("Principal", {})
        kinds = named.values() if isinstance(named, dict) else [named]
        if statement["Effect"] == "Allow" and any(names & {*_as_list(each)} for each in kinds):
            actions += _as_list(statement.get("Action", "*"))
    return actions


def _covers(patterns: list[str], action: str) -> bool:
    return any(fnmatchcase(action.lower(), pattern.lower()) for pattern in patterns)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _check_role(inquiry: Inquiry, at: Place, arn: str) -> None:
    environment, instances = inquiry.environment, at[-1] == "instance_role"
    principal = principal_of(environment, at[1], instances=instances)
    name = arn.rpartition("/")[2]
    with inquiry.about(f"the role {name}", at, verdict=f"trusts {principal}"):
        reply = inquiry.ask("iam", "get_role", RoleName=name, absent="NoSuchEntity")
        if not reply or reply["Role"]["Arn"] != arn:
            remedy = (
                f"Did you mean {reply['Role']['Arn']}?" if reply else "Create it, or remove it."
            )
            message = f"account {inquiry.account} has no role {arn}"
            inquiry.report(Code.NOT_IN_ACCOUNT, at, message, remedy)
        elif not _covers(
            _allowed(reply["Role"]["AssumeRolePolicyDocument"], principal), "sts:AssumeRole"
        ):
            command = f"raydock policy role {environment.name} {at[1]} --trust"
            remedy = f"`{command}{' --instances' * instances}` prints the trust policy."
            inquiry.report(Code.POLICY_LACKS, at, f"{name} does not trust {principal}", remedy)


def _secrets(place: Place, entry: Service | Job) -> Iterator[tuple[Place, str]]:
    yield from (((*place, "secrets", key), secret) for key, secret in entry.secrets.items())
    if keys := getattr(entry, "api_keys", None):
        yield (*place, "api_keys"), keys
    for key, weights in getattr(entry, "weights", {}).items():
        if weights.token:
            yield (*place, "weights", key, "token"), weights.token


def _check_secret(inquiry: Inquiry, at: Place, name: str, *, own_role: bool) -> None:
    with inquiry.about(f"the secret {name}", at, verdict="exists"):
        _judge_secret(inquiry, at, name, own_role=own_role)


def _judge_secret(inquiry: Inquiry, at: Place, name: str, *, own_role: bool) -> None:
    by_arn = name.startswith("arn:")
    region = name.split(":")[3] if by_arn else inquiry.environment.region
    secret = inquiry.ask(
        "secretsmanager", "describe_secret", SecretId=name, region=region, absent="ResourceNotFound"
    )
    value = f"--secret-string file://FILE --region {region}"
    if not secret:
        remedy = f"aws secretsmanager create-secret --name {name} {value}"
        message = f"there is no secret {name} in {region}"
        inquiry.report(Code.NOT_IN_ACCOUNT, at, message, "Check the ARN." if by_arn else remedy)
    elif secret.get("DeletedDate"):
        remedy = f"aws secretsmanager restore-secret --secret-id {name} --region {region}"
        inquiry.report(Code.UNUSABLE_RESOURCE, at, f"the secret {name} is being deleted", remedy)
    elif not any("AWSCURRENT" in each for each in secret.get("VersionIdsToStages", {}).values()):
        remedy = f"aws secretsmanager put-secret-value --secret-id {name} {value}"
        inquiry.report(Code.UNUSABLE_RESOURCE, at, f"the secret {name} has no value", remedy)
    elif (key := secret.get("KmsKeyId")) and not own_role:
        described = inquiry.ask("kms", "describe_key", KeyId=key, region=region)["KeyMetadata"]
        if described["KeyManager"] != "AWS" and described["Arn"] != inquiry.environment.kms_key:
            message = f"the secret {name} is under a key that Raydock's role is not granted"
            remedy = f"Encrypt it with kms_key or AWS's key, or admit the role in {key}'s policy."
            inquiry.report(Code.POLICY_LACKS, at, message, remedy, "warning")

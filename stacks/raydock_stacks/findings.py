"""Raydock's findings as the CDK shows them, and our answers to the CDK's and cdk-nag's."""

from collections.abc import Iterable

from aws_cdk import (
    Acknowledgment,
    Annotations,
    CfnWaitCondition,
    CfnWaitConditionHandle,
    Validations,
)
from constructs import Construct

from raydock_runtime.findings import Finding

NIST = "NIST.800.53.R5-"
VALIDATOR = "CloudFormation-Validate::"


def report(scope: Construct, findings: Iterable[Finding]) -> bool:
    """Annotates `scope`, and says whether there was an error.

    An exception would stop `cdk destroy`, and every other stack's deploy, along with this one's.
    """
    annotations = Annotations.of(scope)
    add = {
        "error": annotations.add_error,
        "warning": annotations.add_warning,
        "note": annotations.add_info,
    }
    findings = list(findings)
    for finding in findings:
        add[finding.severity](str(finding))
    failed = any(finding.severity == "error" for finding in findings)
    if failed and not scope.node.try_find_child("Refused"):
        # A stack with no resources fails the CDK's validator, which stops the whole app. This one
        # cannot be created, so even a deploy that ignores errors leaves what is running alone.
        handle = CfnWaitConditionHandle(scope, "RefusedHandle")
        CfnWaitCondition(scope, "Refused", handle=handle.ref, timeout="1")
    return failed


def accept(scope: Construct, rule: str, reason: str, *, pack: str = "AwsSolutions-") -> None:
    """Records why a rule, by default one of cdk-nag's, does not apply under `scope`."""
    Validations.of(scope).acknowledge(Acknowledgment(id=pack + rule, reason=reason))


def accept_deploy_time_function(function: Construct) -> None:
    """For a Lambda function that only CloudFormation calls."""
    for rule, reason in {
        "LambdaInsideVPC": "It calls only AWS's APIs, and sees no model, request or secret.",
        "LambdaDLQ": "A lost event fails the deploy, which shows it.",
        "LambdaConcurrency": "Only a deploy invokes it, and a new account can reserve none.",
    }.items():
        accept(function, rule, reason, pack=NIST)

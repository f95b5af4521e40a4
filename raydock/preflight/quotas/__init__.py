"""Each quota, less what others use, against what the environment needs."""

from collections.abc import Sequence

from raydock.preflight.deployed import Running
from raydock.preflight.inquiry import Inquiry, NoAnswerError
from raydock.preflight.quotas.limits import Limits
from raydock.preflight.quotas.names import Quota
from raydock.preflight.quotas.needs import Need, at_largest, for_deploy, quota_needs
from raydock_runtime.codes import Code
from raydock_runtime.findings import Severity


def check_quotas(inquiry: Inquiry, running: Running) -> None:
    limits = Limits(inquiry)
    for quota, needs in quota_needs(inquiry.environment, running).items():
        with inquiry.about(f'the quota "{quota.name}"', needs[0].place):
            _check(inquiry, limits, quota, needs)


def _check(inquiry: Inquiry, limits: Limits, quota: Quota, needs: Sequence[Need]) -> None:
    described = limits.describe(quota)
    limit, now, later = int(described["Value"]), for_deploy(needs), at_largest(needs)
    others, doubt = 0, None
    try:
        if not all(need.certain for need in needs):
            raise NoAnswerError("what the environment runs now is not known", "See its stacks.")
        others = max(0, limits.in_use(quota, described) - sum(need.held for need in needs))
    except NoAnswerError as error:
        doubt = error
    unit = " vCPUs" if quota.in_vcpus else ""
    facts = f'the quota "{described["QuotaName"]}" is {limit}{unit}'
    facts += f", of which others use {others}" if others else ""
    if others + later > limit:
        blocks = others + now > limit and any(need.started for need in needs)
        fleets = ", old and new together" if any(need.held for need in needs) else ""
        wanted = f"this deploy needs {now}{fleets}" if blocks else _later(needs, later)
        users = dict.fromkeys(need.place[1] for need in needs if need.place[1:])
        shared = f" for {', '.join(users)}" if len(users) > 1 else ""
        request = (
            f"aws service-quotas request-service-quota-increase --service-code {quota.service} "
            f"--quota-code {described['QuotaCode']} --desired-value {others + later} "
            f"--region {inquiry.environment.region}"
        )
        message = f"{facts}; {wanted}{shared}"
        severity: Severity = "error" if blocks else "warning"
        inquiry.report(Code.QUOTA_TOO_LOW, needs[0].place, message, request, severity)
    elif not doubt:
        inquiry.passes(f"{facts}; at most {later} needed")
    if doubt and now <= limit:
        raise NoAnswerError(f"it is {limit}, but {doubt.reason}", doubt.remedy)


def _later(needs: Sequence[Need], amount: int) -> str:
    updated = any(need.spare for need in needs)
    return f"{'an update at full size needs' if updated else 'runs need'} {amount}"

"""What a service does to cost less: scaling to zero, a schedule, spot and fallback types."""

from collections.abc import Iterator

from raydock.checks.capacity.schedule import schedule_problems
from raydock.checks.problems import Problem
from raydock.environment import Ec2Service, Environment, SageMakerService
from raydock_runtime.codes import Code

_REFUSED_ZERO_IN = ("eu-west-3",)


def capacity_problems(environment: Environment, name: str) -> Iterator[Problem]:
    service = environment.services[name]
    yield from schedule_problems(service)
    if isinstance(service, Ec2Service):
        yield from _spot_problems(service)
    elif service.uses_component:
        yield from _component_problems(environment, name, service)


def _spot_problems(service: Ec2Service) -> Iterator[Problem]:
    if not service.spot:
        return
    if any(size.min == 1 for size in service.sizes):
        message = "with one spot host, the service can be down for minutes when AWS takes it back"
        remedy = "Keep two hosts or more, unless callers can wait."
        yield Problem(Code.SPOT_MAY_STOP, ("spot",), message, remedy, "note")
    if not service.fallback_types:
        message = f"while AWS has no spot {service.instance_type}, no host starts"
        remedy = "List `fallback_types`. Spot never falls back to on-demand."
        yield Problem(Code.SPOT_MAY_STOP, ("spot",), message, remedy, "note")


def _component_problems(
    environment: Environment, name: str, service: SageMakerService
) -> Iterator[Problem]:
    stack = environment.stack_name(name)
    where = ("instances",) if service.instances.min == 0 else ("schedule",)
    yield Problem(
        Code.SCALES_TO_ZERO,
        where,
        f"it scales to zero, so calls need InferenceComponentName={stack}, and fail for some "
        "minutes while it wakes",
        f"If it is deployed with no min of 0, or with other types or another network, run "
        f"`cdk destroy {stack} -c env={environment.name}` before you deploy.",
        "note",
    )
    if environment.region in _REFUSED_ZERO_IN:
        message = f"SageMaker is reported to refuse a minimum of 0 in {environment.region}"
        remedy = "If the deploy fails, use `mode: async` or another region."
        yield Problem(Code.ZERO_IN_REGION, where, message, remedy, "warning")
    if service.capture_percent:
        message = "AWS does not document capture for an endpoint that scales to zero"
        remedy = "Remove it, keep an instance, or use `mode: async`, which saves every call."
        yield Problem(Code.INVALID_VALUE, ("capture_percent",), message, remedy)
    if service.keep_instance_count:
        message = "an endpoint that scales to zero is updated in place, with no new fleet to size"
        yield Problem(Code.INVALID_VALUE, ("keep_instance_count",), message, "Remove it.")

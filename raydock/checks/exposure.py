"""Who can reach a service on EC2: `allow_from`, `domain` and `public`."""

from collections.abc import Iterator
from itertools import takewhile

from raydock.checks.problems import Problem
from raydock.environment import Ec2Service, Environment
from raydock_runtime.codes import Code

# A security group has 60 rules, and each range takes one for HTTPS and one for the redirect.
MOST_RANGES_WITH_DOMAIN = 30


def exposure_problems(environment: Environment, name: str, service: Ec2Service) -> list[Problem]:
    return [
        *_range_problems(service),
        *_domain_problems(environment, name, service),
        *(_public_problems(environment, service) if service.public else ()),
    ]


def _range_problems(service: Ec2Service) -> Iterator[Problem]:
    internal = service.balanced and not service.public
    for addresses in service.allow_from:
        if internal and addresses.is_global and addresses.prefixlen:
            message = f"the load balancer is internal, so {addresses} cannot reach it"
            remedy = "Call it from the VPC or a network joined to it, or set `public: true`."
            yield Problem(Code.UNREACHABLE_RANGE, ("allow_from",), message, remedy, "warning")
        elif addresses.prefixlen == 0 and not service.api_keys:
            message = f"{addresses} admits everyone, and Ray Serve has no authentication"
            remedy = "Name the callers' ranges, or set `api_keys`."
            yield Problem(Code.OPEN_TO_EVERYONE, ("allow_from",), message, remedy, "warning")
        elif service.api_keys and not (addresses.is_private or service.balanced):
            message = f"callers in {addresses} would send their API keys over plain HTTP"
            remedy = "Give it a `domain` and `public: true`, or keep to private ranges."
            yield Problem(Code.KEYS_OVER_HTTP, ("allow_from",), message, remedy, "warning")
    if service.domain and internal and not service.allow_from:
        message = f"nothing may call {service.domain.name}"
        remedy = "List the callers' ranges under `allow_from`, or set `public: true`."
        yield Problem(Code.NO_CALLERS, ("domain",), message, remedy, "warning")
    if service.domain and len(service.allow_from) > MOST_RANGES_WITH_DOMAIN:
        message = f"with a domain, a security group holds {MOST_RANGES_WITH_DOMAIN} ranges"
        yield Problem(Code.INVALID_VALUE, ("allow_from",), message, "Join some of them.")


def _domain_problems(environment: Environment, name: str, service: Ec2Service) -> Iterator[Problem]:
    if not (domain := service.domain):
        return
    if domain.certificate:
        region, account = domain.certificate.split(":")[3:5]
        if region != environment.region or environment.account not in (None, account):
            message = f"the certificate is in {region} of {account}, and the load balancer is not"
            remedy = f"Request one in {environment.region}, in the environment's account."
            yield Problem(Code.CERTIFICATE_ELSEWHERE, ("domain", "certificate"), message, remedy)
    for other, earlier in takewhile(lambda entry: entry[0] != name, environment.services.items()):
        its = earlier.domain if isinstance(earlier, Ec2Service) else None
        # With no record to make, it may be a move from one service to the other.
        if (
            its
            and its.hosted_zone
            and (its.name, its.hosted_zone) == (domain.name, domain.hosted_zone)
        ):
            message = f"{other} already has the record of {domain.name}"
            remedy = "Give each service its own name."
            yield Problem(Code.REPEATED_DOMAIN, ("domain", "name"), message, remedy)


def _public_problems(environment: Environment, service: Ec2Service) -> Iterator[Problem]:
    if missing := [f"`{key}`" for key in ("domain", "api_keys") if not getattr(service, key)]:
        message = f"a public service needs HTTPS and keys, and it has no {' or '.join(missing)}"
        remedy = f"Add {' and '.join(missing)}, or remove `public`."
        yield Problem(Code.UNPROTECTED_PUBLIC, ("public",), message, remedy)
    vpc = environment.vpc
    if vpc and len(vpc.public_subnets) < 2:
        message = "a public load balancer needs public subnets in two zones"
        remedy = "List them under vpc.public_subnets."
        yield Problem(Code.TOO_FEW_ZONES, ("public",), message, remedy)
    elif vpc and len(vpc.public_subnets) < len(vpc.subnets):
        message = "a host gets no calls in a zone that has none of vpc.public_subnets"
        remedy = "List a public subnet for the zone of each of vpc.subnets."
        yield Problem(Code.TOO_FEW_ZONES, ("public",), message, remedy, "warning")

"""Asks the account, the Hub and this machine what would fail a deploy. It changes nothing."""

from collections.abc import Callable
from dataclasses import dataclass

from raydock.aws.account import Account
from raydock.aws.clients import Clients
from raydock.checks.package import in_order
from raydock.environment import Environment
from raydock.preflight import deployed, engine, hub, quotas, zones
from raydock.preflight.inquiry import Inquiry
from raydock.preflight.resources import access, domains, sources, subnets
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding, RaydockError


@dataclass(frozen=True)
class Report:
    account: str | None
    region: str | None
    passed: list[str]
    findings: list[Finding]


def run_preflight(environment: Environment, progress: Callable[[str], None]) -> Report:
    """Raises `RaydockError`, of one line, without credentials for the environment's account."""
    try:
        account = Account(environment)
    except RaydockError as error:
        [cause] = error.findings
        raise RaydockError(f"{cause.message}. {cause.remedy}", code=Code.NOT_SIGNED_IN) from error
    inquiry = Inquiry(environment, account.id, Clients(account.session), progress)
    deployed.check_bootstrap(inquiry)
    running = deployed.check_stacks(inquiry)
    quotas.check_quotas(inquiry, running)
    zones.check_offerings(inquiry, subnets.check_subnets(inquiry, running))
    access.check_access(inquiry)
    domains.check_domains(inquiry, running)
    sources.check_sources(inquiry)
    engine.check_engine(inquiry)
    hub.check_models(inquiry)
    return Report(account.id, environment.region, inquiry.passed, in_order(inquiry.findings))

from raydock.environment import Environment
from raydock.preflight.inquiry import Inquiry

ACCOUNT = "123456789012"


def inquiry_of(clients, api=None, **keys):
    """About an environment, by default one whose only service is `api`."""
    keys = {"name": "dev", "region": "us-west-2", "services": {"api": api} if api else {}} | keys
    return Inquiry(Environment(**keys), ACCOUNT, clients, lambda _: None)


def found(inquiry):
    assert all(finding.remedy for finding in inquiry.findings)
    return [f"{finding.severity} {finding.code}" for finding in inquiry.findings]


def said(inquiry):
    return "\n".join(map(str, inquiry.findings))

"""A service's certificate and hosted zone."""

from datetime import UTC, datetime, timedelta

from raydock.environment import Ec2Service
from raydock.environment.domain import Domain, HostedZone
from raydock.preflight.deployed import Running
from raydock.preflight.inquiry import Inquiry, Place
from raydock_runtime.codes import Code

# ACM renews its own certificates before they come this near their end.
_SOON = timedelta(days=30)


def check_domains(inquiry: Inquiry, running: Running) -> None:
    for place, entry in inquiry.entries():
        if not (isinstance(entry, Ec2Service) and (domain := entry.domain)):
            continue
        if arn := domain.certificate:
            at = (*place, "domain", "certificate")
            with inquiry.about(f"the certificate of {domain.name}", at, verdict="is valid"):
                _check_certificate(inquiry, at, domain.name, arn)
        if zone := domain.hosted_zone:
            at = (*place, "domain", "hosted_zone")
            with inquiry.about(f"the zone {zone.name}", at, verdict=f"can hold {domain.name}"):
                _check_zone(inquiry, at, domain, zone, new=running.is_new(place[1]))


def _check_certificate(inquiry: Inquiry, at: Place, name: str, arn: str) -> None:
    region = inquiry.environment.region
    reply = None
    if arn.split(":")[3:5] == [region, inquiry.account]:
        reply = inquiry.ask("acm", "describe_certificate", CertificateArn=arn, absent="NotFound")
    if not reply:
        message = f"account {inquiry.account} has no such certificate in {region}"
        remedy = f"Choose from: aws acm list-certificates --region {region}"
        inquiry.report(Code.NOT_IN_ACCOUNT, at, message, remedy)
        return
    certificate = reply["Certificate"]
    names = {each.lower() for each in certificate.get("SubjectAlternativeNames", ())}
    names.add(certificate.get("DomainName", "").lower())
    end, another = certificate.get("NotAfter"), "Name another, or give only `hosted_zone`."
    if (status := certificate["Status"]) != "ISSUED":
        pending = status == "PENDING_VALIDATION"
        remedy = "Add its validation record to your DNS, and wait." if pending else another
        inquiry.report(Code.UNUSABLE_RESOURCE, at, f"the certificate is {status}", remedy)
    elif not names & {name, f"*.{name.partition('.')[2]}"}:
        message = f"the certificate covers {', '.join(sorted(names))}, and not {name}"
        inquiry.report(Code.UNUSABLE_RESOURCE, at, message, another)
    elif end and end < datetime.now(UTC) + _SOON:
        message = f"the certificate expires on {end:%Y-%m-%d}"
        inquiry.report(Code.UNUSABLE_RESOURCE, at, message, "Renew it.", "warning")


def _check_zone(
    inquiry: Inquiry, at: Place, domain: Domain, zone: HostedZone, *, new: bool
) -> None:
    reply = inquiry.ask("route53", "get_hosted_zone", Id=zone.id, absent="NoSuchHostedZone")
    found = reply and reply["HostedZone"]["Name"].removesuffix(".")
    if found != zone.name:
        message = f"{zone.id} is the zone {found}" if found else f"there is no zone {zone.id}"
        remedy = f"Choose from: aws route53 list-hosted-zones-by-name --dns-name {zone.name}"
        inquiry.report(Code.NOT_IN_ACCOUNT, at, message, remedy)
        return
    if reply["HostedZone"].get("Config", {}).get("PrivateZone") and not domain.certificate:
        message = f"{zone.name} is a private zone, in which ACM cannot validate a certificate"
        inquiry.report(Code.UNUSABLE_RESOURCE, at, message, "Give a `certificate` too.")
    if not new:
        return
    # Records come in the order of their names, so those of this name are the first.
    records = inquiry.ask(
        "route53", "list_resource_record_sets", HostedZoneId=zone.id, StartRecordName=domain.name
    )["ResourceRecordSets"]
    if any(r["Name"] == f"{domain.name}." and r["Type"] in ("A", "CNAME") for r in records):
        message = f"{zone.name} has a record for {domain.name} already"
        remedy = "Delete it, or remove `hosted_zone` and point it at the load balancer yourself."
        inquiry.report(Code.NAME_TAKEN, at, message, remedy)

"""Whether this account has the zones where hosts and jobs start, and their types there."""

from collections.abc import Collection, Sequence

from raydock.environment import Job, SageMakerService
from raydock.preflight.inquiry import Inquiry, Place, filters
from raydock_runtime.codes import Code


def check_offerings(inquiry: Inquiry, subnet_zones: Collection[str]) -> None:
    """`subnet_zones` are the zone IDs of the environment's `vpc`, as far as they are known."""
    environment = inquiry.environment
    on_ec2 = [
        (at, each) for at, each in inquiry.entries() if not isinstance(each, SageMakerService)
    ]
    if on_ec2 and not environment.vpc:
        _check_zones(inquiry)
    for place, entry in on_ec2:
        types = (entry.instance_type,) if isinstance(entry, Job) else entry.instance_types
        zones = set(subnet_zones)
        if not environment.vpc:
            zones = {zone for name in types for zone in environment.network_zones(name)}
        # Where the zones are not known, another finding says why.
        if zones:
            with inquiry.about(f"the zones of {entry.instance_type}", (*place, "instance_type")):
                _check_types(inquiry, place, types, zones)


def _check_zones(inquiry: Inquiry) -> None:
    with inquiry.about("the account's zones", ("zones",)):
        reply = inquiry.ask("ec2", "describe_availability_zones")
        have = {zone["ZoneId"] for zone in reply["AvailabilityZones"]}
        wanted = set(inquiry.environment.network_zones())
        if lacking := wanted - have:
            message = f"the VPC would have a subnet in {_listed(lacking)}, which this account lacks"
            remedy = f"Set `zones: [{_listed(wanted & have or have)}]`."
            inquiry.report(Code.NO_ZONE, ("zones",), message, remedy)


def _check_types(inquiry: Inquiry, place: Place, types: Sequence[str], zones: set[str]) -> None:
    offers = [
        *inquiry.pages(
            "ec2",
            "describe_instance_type_offerings",
            "InstanceTypeOfferings",
            LocationType="availability-zone-id",
            **filters(instance_type=types),
        )
    ]
    served = zones & {offer["Location"] for offer in offers}
    for index, name in enumerate(types):
        offered = {offer["Location"] for offer in offers if offer["InstanceType"] == name}
        # A zone that lacks one type does no harm while it has another.
        if served == zones and zones & offered:
            inquiry.passes(f"{name} is offered in {_listed(zones & offered)}")
            continue
        key = "subnets in" if inquiry.environment.vpc else "`zones` among"
        remedy = f"Use {key} {_listed(offered)}, or another type."
        inquiry.report(
            Code.NO_ZONE,
            (*place, "fallback_types" if index else "instance_type"),
            f"{name} is not offered in {_listed(zones - offered)}",
            remedy if offered else "Use another type or region.",
            "warning" if served else "error",
        )


def _listed(zones: Collection[str]) -> str:
    return ", ".join(sorted(zones))

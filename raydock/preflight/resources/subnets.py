"""The environment's own `vpc`: its subnets, their routes and addresses, and its security groups."""

from collections.abc import Sequence
from typing import Any

from raydock.environment import Ec2Service, SageMakerService, Vpc
from raydock.preflight.deployed import Running
from raydock.preflight.inquiry import Inquiry, Place, filters
from raydock_runtime.codes import Code
from raydock_runtime.findings import Severity

Subnet = dict[str, Any]
_PRIVATE, _PUBLIC = ("vpc", "subnets"), ("vpc", "public_subnets")
# In each of its subnets.
BALANCER_ADDRESSES = 8
ENDPOINT_ADDRESSES = 2


def check_subnets(inquiry: Inquiry, running: Running) -> set[str]:
    """Gives the zone IDs of `vpc.subnets`, as far as they could be read."""
    zones: set[str] = set()
    if vpc := inquiry.environment.vpc:
        with inquiry.about(f"the subnets of {vpc.id}", _PRIVATE, verdict="suit what runs there"):
            check = _SubnetCheck(inquiry, vpc)
            zones = _zones(check.private)
            check.run(running)
        if vpc.endpoint_security_groups:
            _check_groups(inquiry, vpc)
    return zones


class _SubnetCheck:
    def __init__(self, inquiry: Inquiry, vpc: Vpc) -> None:
        self._inquiry, self._vpc = inquiry, vpc
        services = inquiry.environment.services
        self._hosts = {n: s for n, s in services.items() if isinstance(s, Ec2Service)}
        self._endpoints = {
            n: s for n, s in services.items() if isinstance(s, SageMakerService) and s.in_vpc
        }
        only = filters(subnet_id=[*vpc.subnets, *vpc.public_subnets])
        found = inquiry.pages("ec2", "describe_subnets", "Subnets", **only)
        by_id = {subnet["SubnetId"]: subnet for subnet in found}
        self.private = self._existing(_PRIVATE, vpc.subnets, by_id)
        self._public = self._existing(_PUBLIC, vpc.public_subnets, by_id)

    def run(self, running: Running) -> None:
        balanced = {name: host for name, host in self._hosts.items() if host.balanced}
        for place, subnets, public in (
            (_PRIVATE, self.private, False),
            (_PUBLIC, self._public, True),
        ):
            if names := [name for name, host in balanced.items() if host.public == public]:
                self._check_balancer(place, subnets, new=any(map(running.is_new, names)))
        if self._endpoints and len(self.private) > 1 and len(_zones(self.private)) == 1:
            message = "the subnets are in one zone, and an endpoint in a VPC needs two"
            self._inquiry.report(Code.TOO_FEW_ZONES, _PRIVATE, message, "List one for each zone.")
        unreached = sorted(_zones(self.private) - _zones(self._public))
        if self._public and unreached and any(host.public for host in balanced.values()):
            message = f"no public subnet is in {', '.join(unreached)}, so hosts there get no calls"
            self._unfit(_PUBLIC, message, "List one for each zone of `subnets`.")
        self._check_addresses()
        self._check_routes()

    def _existing(self, place: Place, ids: Sequence[str], by_id: dict[str, Subnet]) -> list[Subnet]:
        remedy = (
            f"aws ec2 describe-subnets --filters Name=vpc-id,Values={self._vpc.id} "
            f"--region {self._inquiry.environment.region}"
        )
        subnets = []
        for id in dict.fromkeys(ids):
            if id in by_id and by_id[id]["VpcId"] == self._vpc.id:
                subnets.append(by_id[id])
                continue
            where = f"is in {by_id[id]['VpcId']}" if id in by_id else "does not exist"
            message = f"{id} {where}"
            self._inquiry.report(Code.NOT_IN_ACCOUNT, place, message, f"Choose from: {remedy}")
        return subnets

    def _check_balancer(self, place: Place, subnets: list[Subnet], *, new: bool) -> None:
        if len(_zones(subnets)) < len(subnets):
            message = "two subnets are in one zone, which a load balancer refuses"
            self._unfit(place, message, "List one for each zone.")
        for subnet in subnets:
            if (free := subnet["AvailableIpAddressCount"]) < BALANCER_ADDRESSES:
                message = (
                    f"{subnet['SubnetId']} has {free} free addresses, and a load balancer needs "
                    f"{BALANCER_ADDRESSES}"
                )
                self._unfit(place, message, "Use a larger subnet.", "error" if new else "warning")

    def _check_addresses(self) -> None:
        jobs = self._inquiry.environment.jobs.values()
        needed = sum(host.most_instances + 1 for host in self._hosts.values())
        needed += sum(ENDPOINT_ADDRESSES * each.most_instances for each in self._endpoints.values())
        needed += sum(job.nodes * job.parallel_runs for job in jobs)
        free = sum(subnet["AvailableIpAddressCount"] for subnet in self.private)
        if self.private and free < needed:
            message = f"the subnets have {free} free addresses, and a full size takes {needed}"
            self._unfit(_PRIVATE, message, "Use larger subnets.", "warning" if free else "error")

    def _check_routes(self) -> None:
        only = filters(vpc_id=[self._vpc.id])
        tables = [*self._inquiry.pages("ec2", "describe_route_tables", "RouteTables", **only)]
        for subnet in self._public:
            if not _way_out(_routes(subnet, tables)).startswith("igw-"):
                message = f"{subnet['SubnetId']} has no route to an internet gateway"
                self._unfit(_PUBLIC, message, "List public subnets here.")
        for subnet in self.private:
            self._check_way_out(subnet, _routes(subnet, tables))

    def _check_way_out(self, subnet: Subnet, routes: list[Any]) -> None:
        id, way, jobs = subnet["SubnetId"], _way_out(routes), self._inquiry.environment.jobs
        if way and not way.startswith("igw-"):
            return
        # Only a host or a lone node can have the public address that an internet gateway needs.
        addressed = bool(way and subnet.get("MapPublicIpOnLaunch"))
        stranded = [*self._endpoints, *(name for name, job in jobs.items() if job.nodes > 1)]
        stranded = stranded if addressed else [*self._endpoints, *self._hosts, *jobs]
        if not stranded:
            return
        cause = "is public, but gives no public address to" if way else "has no route out for"
        message = f"{id} {cause} {', '.join(stranded)}"
        if any(route.get("GatewayId", "").startswith("vpce-") for route in routes):
            remedy = "Make sure that each AWS service that they call has a VPC endpoint."
            self._unfit(_PRIVATE, message, remedy, "note")
        else:
            remedy = "Use a subnet with a route to a NAT gateway, or add VPC endpoints."
            # A route to a transit gateway or a peer may lead to S3's interface endpoint.
            self._unfit(
                _PRIVATE, message, remedy, "warning" if len(routes) > 1 + bool(way) else "error"
            )

    def _unfit(self, place: Place, message: str, remedy: str, severity: Severity = "error") -> None:
        self._inquiry.report(Code.SUBNET_UNFIT, place, message, remedy, severity)


def _zones(subnets: Sequence[Subnet]) -> set[str]:
    return {subnet["AvailabilityZoneId"] for subnet in subnets}


def _routes(subnet: Subnet, tables: Sequence[Any]) -> list[Any]:
    """Those that work, of the subnet's own table, or else of the VPC's main one."""
    links = [(link, table) for table in tables for link in table.get("Associations", ())]
    own = [table for link, table in links if link.get("SubnetId") == subnet["SubnetId"]]
    chosen = own or [table for link, table in links if link.get("Main")]
    return [r for table in chosen for r in table["Routes"] if r.get("State") != "blackhole"]


def _way_out(routes: Sequence[Any]) -> str:
    """The gateway of the default route. Empty if there is no such route."""
    default = (route for route in routes if route.get("DestinationCidrBlock") == "0.0.0.0/0")
    return next((route.get("GatewayId") or "another target" for route in default), "")


def _check_groups(inquiry: Inquiry, vpc: Vpc) -> None:
    place, groups = ("vpc", "endpoint_security_groups"), vpc.endpoint_security_groups
    with inquiry.about("the endpoints' security groups", place, verdict=f"are in {vpc.id}"):
        only = filters(vpc_id=[vpc.id], group_id=groups)
        found = inquiry.pages("ec2", "describe_security_groups", "SecurityGroups[].GroupId", **only)
        for group in sorted({*groups} - {*found}):
            message = f"{vpc.id} has no security group {group}"
            inquiry.report(Code.NOT_IN_ACCOUNT, place, message, "Name one of that VPC.")

"""The VPC of hosts and jobs: the given one, or a new one that is free without a NAT gateway."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aws_cdk import Annotations, Stack
from aws_cdk import aws_ec2 as ec2
from constructs import Construct

from raydock.environment import Ec2Service, Environment
from raydock.environment.model import NETWORK
from raydock_stacks.findings import accept
from raydock_stacks.stack import EnvironmentStack

EVERYWHERE = "0.0.0.0/0"


@dataclass(frozen=True)
class NetworkPlacement:
    vpc: ec2.IVpc
    subnets: ec2.SubnetSelection


class Network:
    """Where an environment's hosts and jobs run. It makes a stack only if they need one."""

    def __init__(self, scope: Construct, environment: Environment) -> None:
        self._environment = environment
        hosts = any(isinstance(service, Ec2Service) for service in environment.services.values())
        needed = (hosts or environment.jobs) and not environment.vpc and environment.network_zones()
        self._stack = NetworkStack(scope, environment) if needed else None

    def placement(
        self, scope: Construct, instance_type: str | None, *fallbacks: str, private: bool = False
    ) -> NetworkPlacement:
        """The subnets whose zones offer any type; with None, all. Private ones are behind a NAT."""
        given = self._environment.vpc
        vpc_id, subnet_ids = (given.id, given.subnets) if given else ("", ())
        if self._stack:
            Stack.of(scope).add_stack_dependency(self._stack)
            tier = self._stack.private_subnets if private else self._stack.public_subnets
            offered = map(self._environment.network_zones, (instance_type, *fallbacks))
            zones = sorted({zone for each in offered for zone in each})
            vpc_id, subnet_ids = self._stack.vpc.ref, tuple(tier[zone].ref for zone in zones)
        return _imported(Construct(scope, f"Placement {instance_type}"), vpc_id, subnet_ids)

    def balancer_subnets(self, scope: Construct, *, public: bool) -> ec2.SubnetSelection:
        """In the VPC that Raydock makes, the hosts' subnets are public already."""
        if public and (given := self._environment.vpc):
            return _imported(Construct(scope, "Public"), given.id, given.public_subnets).subnets
        return self.placement(scope, None).subnets


def _imported(scope: Construct, vpc_id: str, subnet_ids: Sequence[str]) -> NetworkPlacement:
    # The CDK wants a zone's name for each subnet, though nothing that we make uses one, and
    # finding them takes a look-up.
    zone = "unknown"
    Annotations.of(scope).acknowledge_warning(
        "@aws-cdk/aws-ec2:noSubnetRouteTableId", "Nothing here edits a route table."
    )
    vpc = ec2.Vpc.from_vpc_attributes(scope, "Vpc", vpc_id=vpc_id, availability_zones=[zone])
    subnets = [
        ec2.Subnet.from_subnet_attributes(
            scope, f"Subnet{index}", subnet_id=subnet_id, availability_zone=zone
        )
        for index, subnet_id in enumerate(subnet_ids)
    ]
    return NetworkPlacement(vpc, ec2.SubnetSelection(subnets=subnets))


class NetworkStack(EnvironmentStack):
    """Subnets go by zone ID: a zone's name means another place in each account, and `ec2.Vpc`
    knows only names."""

    def __init__(self, scope: Construct, environment: Environment) -> None:
        super().__init__(scope, environment, NETWORK)
        self._zones = environment.network_zones()
        self.vpc = ec2.CfnVPC(
            self,
            "Vpc",
            cidr_block="10.0.0.0/16",
            enable_dns_hostnames=True,
            enable_dns_support=True,
        )
        accept(self.vpc, "VPC7", "Flow logs bill by volume; give a `vpc` of your own to have them.")
        gateway = ec2.CfnInternetGateway(self, "Gateway")
        attachment = ec2.CfnVPCGatewayAttachment(
            self, "GatewayAttachment", vpc_id=self.vpc.ref, internet_gateway_id=gateway.ref
        )
        self.public_subnets = self._tier("Public", attachment, gateway_id=gateway.ref)
        self.private_subnets: Mapping[str, ec2.CfnSubnet] = {}
        # The nodes of a multi-node job get no public address. Nothing else needs a NAT gateway.
        if any(job.nodes > 1 for job in environment.jobs.values()):
            nat = self._nat_gateway(attachment)
            self.private_subnets = self._tier("Private", nat, nat_gateway_id=nat.ref)

    def _nat_gateway(self, attachment: Construct) -> ec2.CfnNatGateway:
        address = ec2.CfnEIP(self, "NatAddress", domain="vpc")
        address.node.add_dependency(attachment)
        return ec2.CfnNatGateway(
            self,
            "Nat",
            subnet_id=self.public_subnets[self._zones[0]].ref,
            allocation_id=address.attr_allocation_id,
        )

    def _tier(
        self,
        name: str,
        gateway: Construct,
        *,
        gateway_id: str | None = None,
        nat_gateway_id: str | None = None,
    ) -> dict[str, ec2.CfnSubnet]:
        public = gateway_id is not None
        table = ec2.CfnRouteTable(self, f"{name}Routes", vpc_id=self.vpc.ref)
        ec2.CfnRoute(
            self,
            f"{name}WayOut",
            route_table_id=table.ref,
            destination_cidr_block=EVERYWHERE,
            gateway_id=gateway_id,
            nat_gateway_id=nat_gateway_id,
        ).node.add_dependency(gateway)
        if not public:
            # Free, where the NAT gateway would bill for every image layer and all data.
            ec2.CfnVPCEndpoint(
                self,
                "S3Endpoint",
                vpc_id=self.vpc.ref,
                service_name=f"com.amazonaws.{self.region}.s3",
                route_table_ids=[table.ref],
            )
        subnets = {}
        for zone in self._zones:
            # The zone's own number gives the range, so that a new zone moves no other subnet.
            number = int(zone[-1])
            subnets[zone] = ec2.CfnSubnet(
                self,
                f"{name}Subnet{number}",
                vpc_id=self.vpc.ref,
                availability_zone_id=zone,
                cidr_block=f"10.0.{(number - 1) * 16 + (0 if public else 128)}.0/20",
                map_public_ip_on_launch=public,
            )
            ec2.CfnSubnetRouteTableAssociation(
                self,
                f"{name}Subnet{number}Routes",
                subnet_id=subnets[zone].ref,
                route_table_id=table.ref,
            )
        return subnets

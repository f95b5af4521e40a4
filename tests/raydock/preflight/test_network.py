import pytest

from raydock.preflight.deployed import Running
from raydock.preflight.resources.subnets import check_subnets
from raydock.preflight.zones import check_offerings
from tests.entries import endpoint, hosts
from tests.raydock.preflight.asking import found, inquiry_of, said

VPC, A, B, C, D = "vpc-0abc1234", *(f"subnet-0000000{letter}" for letter in "abcd")
NAT, INTERNET = (
    {"DestinationCidrBlock": "0.0.0.0/0", key: id}
    for key, id in (("NatGatewayId", "nat-1"), ("GatewayId", "igw-1"))
)
S3, PEER = {"GatewayId": "vpce-1"}, {"DestinationCidrBlock": "10.9.0.0/16", "TransitGatewayId": "t"}
DOMAIN = {"name": "a.example.com", "hosted_zone": {"id": "Z0123", "name": "example.com"}}
PUBLIC, INSIDE = hosts(domain=DOMAIN, public=True), endpoint(in_vpc=True)


def checked(stubs, service, changes=None, routes=(NAT,), public_routes=(INTERNET,)):
    """A and B are private, in the main table. C and D are public, in the same two zones."""
    subnets = [
        {"SubnetId": id, "VpcId": VPC, "AvailabilityZoneId": f"usw2-az{1 + index % 2}"}
        | {"AvailableIpAddressCount": 100}
        | (changes or {}).get(id, {})
        for index, id in enumerate((A, B, C, D))
    ]
    stubs.reply("ec2", "describe_subnets", {"Subnets": subnets[:1], "NextToken": "2"})
    stubs.reply("ec2", "describe_subnets", {"Subnets": subnets[1:]})
    local = {"GatewayId": "local"}
    tables = [
        {"Associations": [{"Main": True}], "Routes": [local, *routes]},
        {"Associations": [{"SubnetId": C}, {"SubnetId": D}], "Routes": [local, *public_routes]},
    ]
    stubs.reply("ec2", "describe_route_tables", {"RouteTables": tables})
    inquiry = inquiry_of(
        stubs, service, vpc={"id": VPC, "subnets": [A, B], "public_subnets": [C, D]}
    )
    check_subnets(inquiry, Running())
    return inquiry


ONE_ZONE = {B: {"AvailabilityZoneId": "usw2-az1"}}
ADDRESSED = {id: {"MapPublicIpOnLaunch": True} for id in (A, B)}


@pytest.mark.parametrize(
    ("service", "state"),
    [
        (PUBLIC, {}),
        (INSIDE, {}),
        (hosts(), {"changes": ONE_ZONE}),
        (hosts(), {"changes": ADDRESSED, "routes": [INTERNET]}),
    ],
)
def test_subnets_that_suit_the_service_pass(stubs, service, state):
    inquiry = checked(stubs, service, **state)
    assert (found(inquiry), len(inquiry.passed)) == ([], 1)


@pytest.mark.parametrize(
    ("service", "state", "finding", "words"),
    [
        (
            hosts(),
            {"changes": {A: {"SubnetId": "other"}}},
            "error not-in-account",
            "does not exist",
        ),
        (hosts(), {"changes": {A: {"VpcId": "vpc-2"}}}, "error not-in-account", "is in vpc-2"),
        (INSIDE, {"changes": ONE_ZONE}, "error too-few-zones", "in one zone"),
        (hosts(instances=2), {"changes": ONE_ZONE}, "error subnet-unfit", "load balancer refuses"),
        (
            PUBLIC,
            {"changes": {D: {"AvailabilityZoneId": "usw2-az3"}}},
            "error subnet-unfit",
            "get no calls",
        ),
        (PUBLIC, {"changes": {C: {"AvailableIpAddressCount": 7}}}, "error subnet-unfit", "needs 8"),
        (PUBLIC, {"public_routes": [NAT]}, "error subnet-unfit", "no route to an internet gateway"),
        (endpoint(in_vpc=True, instances=101), {}, "warning subnet-unfit", "takes 202"),
        (hosts(), {"routes": [INTERNET]}, "error subnet-unfit", "gives no public address to api"),
        (INSIDE, {"changes": ADDRESSED, "routes": [INTERNET]}, "error subnet-unfit", "is public"),
        (hosts(), {"routes": [NAT | {"State": "blackhole"}]}, "error subnet-unfit", "no route out"),
        (hosts(), {"routes": [PEER]}, "warning subnet-unfit", "no route out"),
        (INSIDE, {"routes": [S3]}, "note subnet-unfit", "has a VPC endpoint"),
    ],
)
def test_each_fault_of_a_subnet_is_named(stubs, service, state, finding, words):
    inquiry = checked(stubs, service, **state)
    assert (set(found(inquiry)), inquiry.passed) == ({finding}, [])
    assert words in said(inquiry)


def test_denied_subnets_are_unknown_and_the_security_groups_are_still_asked_for(stubs):
    stubs.reply("ec2", "describe_subnets", "UnauthorizedOperation")
    stubs.reply("ec2", "describe_security_groups", {"SecurityGroups": []})
    vpc = {"id": VPC, "subnets": [A], "endpoint_security_groups": ["sg-0abc1234"]}
    inquiry = inquiry_of(stubs, INSIDE, vpc=vpc)
    assert check_subnets(inquiry, Running()) == set()
    assert found(inquiry) == ["warning no-answer", "error not-in-account"]
    assert "Allow ec2:DescribeSubnets" in said(inquiry)


def offered(stubs, **zones):
    offers = [
        {"InstanceType": f"{family}.xlarge", "Location": f"usw2-az{number}"}
        for family, numbers in zones.items()
        for number in numbers
    ]
    for page in {"InstanceTypeOfferings": [], "NextToken": "2"}, {"InstanceTypeOfferings": offers}:
        stubs.reply("ec2", "describe_instance_type_offerings", page)


@pytest.mark.parametrize(
    ("zones", "findings"),
    [
        ({"g5": "123", "g6": "12"}, []),
        ({"g5": "1", "g6": "2"}, []),
        ({"g5": "1", "g6": "13"}, ["warning no-zone"] * 2),
        ({"g6": "12"}, ["warning no-zone"]),
        ({"g5": "3"}, ["error no-zone"] * 2),
    ],
)
def test_hosts_need_one_of_their_types_in_one_of_their_zones(stubs, zones, findings):
    offered(stubs, **zones)
    service = hosts("g5.xlarge", fallback_types=["g6.xlarge"])
    inquiry = inquiry_of(stubs, service, vpc={"id": VPC, "subnets": [A, B]})
    check_offerings(inquiry, {"usw2-az1", "usw2-az2"})
    assert found(inquiry) == findings


def test_a_zone_that_this_account_lacks_is_left_out_by_the_remedy(stubs):
    zones = [{"ZoneId": f"usw2-az{number}"} for number in "123"]
    stubs.reply("ec2", "describe_availability_zones", {"AvailabilityZones": zones})
    offered(stubs, g5="123")
    check_offerings(inquiry := inquiry_of(stubs, hosts("g5.xlarge")), ())
    assert found(inquiry) == ["error no-zone"]
    assert "`zones: [usw2-az1, usw2-az2, usw2-az3]`" in said(inquiry)

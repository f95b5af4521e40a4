import pytest

from raydock.local.rehearsal.assembly import text
from tests.entries import hosts
from tests.stacks.ec2.test_hosts import group, ingress, launch
from tests.stacks.every_kind import ACCOUNT
from tests.stacks.synthesis import outputs_of, synthesised

ELB = "ElasticLoadBalancingV2::"
CERTIFICATE = f"arn:aws:acm:us-west-2:{ACCOUNT}:certificate/1234"
KEY = f"arn:aws:kms:us-west-2:{ACCOUNT}:key/1234abcd-12ab-34cd-56ef-1234567890ab"
PRIVATE, PUBLIC = ["subnet-00000001", "subnet-00000002"], ["subnet-0000000a", "subnet-0000000b"]


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    """One service at each step from plain HTTP to the internet, in a company's VPC."""
    plain = hosts(instances=2, allow_from=["10.0.0.0/8"], role=f"arn:aws:iam::{ACCOUNT}:role/a/ml")
    given = plain | {"domain": {"name": "chat.example.com", "certificate": CERTIFICATE}}
    zone = {"hosted_zone": {"id": "Z0123", "name": "example.com"}}
    zoned = given | {"domain": given["domain"] | zone}
    public = zoned | {"public": True, "api_keys": "keys", "allow_from": ["198.51.100.0/24"]}
    public["domain"] = {"name": "example.com", **zone}
    return synthesised(
        tmp_path_factory.mktemp("company"),
        vpc={"id": "vpc-00000000", "subnets": PRIVATE, "public_subnets": PUBLIC},
        kms_key=KEY,
        services={"plain": plain, "given": given, "zoned": zoned, "public": public},
    )


def ids(stack, *kinds):
    return {id for kind in kinds for id, _ in stack.resources(kind)}


def listeners(stack):
    found = stack.resources(f"{ELB}Listener")
    return {each["Properties"]["Port"]: each["Properties"] for _, each in found}


def test_one_public_host_answers_only_https_and_only_through_its_balancer(assembly):
    stack = assembly["secure"]
    assert ingress(stack) == {
        ("balancer", "0.0.0.0/0", (443, 443)),
        ("balancer", "0.0.0.0/0", (80, 80)),
        ("hosts", "balancer", (8000, 8000)),
    }
    assert stack.properties(f"{ELB}LoadBalancer")["Scheme"] == "internet-facing"
    assert listeners(stack).keys() == {80, 443}
    assert listeners(stack)[443]["SslPolicy"] == "ELBSecurityPolicy-TLS13-1-2-2021-06"
    [action] = listeners(stack)[80]["DefaultActions"]
    assert action["RedirectConfig"] == {
        "Port": "443",
        "Protocol": "HTTPS",
        "StatusCode": "HTTP_301",
    }
    assert outputs_of(stack)["Url"] == "https://chat.example.com"
    assert group(stack)["Properties"]["DesiredCapacity"] == "1"


@pytest.mark.parametrize(("of", "name"), [("assembly", "secure"), ("company", "public")])
def test_a_hosted_zone_validates_a_new_certificate_and_gets_the_record(request, of, name):
    assembly = request.getfixturevalue(of)
    stack, domain = assembly[name], assembly.environment.services[name].domain.name
    [(id, certificate)] = stack.resources("CertificateManager::Certificate")
    validation = certificate["Properties"]["DomainValidationOptions"]
    assert validation == [{"DomainName": domain, "HostedZoneId": "Z0123"}]
    assert listeners(stack)[443]["Certificates"] == [{"CertificateArn": {"Ref": id}}]
    record = stack.properties("Route53::RecordSet")
    assert (record["Name"], record["Type"], record["HostedZoneId"]) == (f"{domain}.", "A", "Z0123")
    assert outputs_of(stack)["BalancerAddress"] in text(record["AliasTarget"]["DNSName"])


def test_a_given_certificate_is_used_as_it_is_and_the_balancer_stays_internal(company):
    stack = company["given"]
    assert listeners(stack)[443]["Certificates"] == [{"CertificateArn": CERTIFICATE}]
    assert ids(stack, "Route53::RecordSet", "CertificateManager::Certificate") == set()
    assert ids(company["zoned"], "CertificateManager::Certificate") == set()
    balancer = stack.properties(f"{ELB}LoadBalancer")
    assert (balancer["Scheme"], balancer["Subnets"]) == ("internal", PRIVATE)
    assert {source for _, source, _ in ingress(stack)} == {"10.0.0.0/8", "balancer"}


def test_only_the_balancer_is_in_the_public_subnets_and_allow_from_still_narrows_it(company):
    stack = company["public"]
    assert stack.properties(f"{ELB}LoadBalancer")["Subnets"] == PUBLIC
    assert group(stack)["Properties"]["VPCZoneIdentifier"] == PRIVATE
    assert {source for _, source, _ in ingress(stack)} == {"198.51.100.0/24", "balancer"}


def test_a_domain_keeps_the_balancer_its_targets_and_the_hosts(company):
    kinds = (f"{ELB}LoadBalancer", f"{ELB}TargetGroup", f"{ELB}Listener", "EC2::SecurityGroup")
    assert ids(company["plain"], *kinds) < ids(company["given"], *kinds)
    before, after = (text(launch(company[name])["UserData"]) for name in ("plain", "given"))
    assert before.replace("test-plain", "test-given") == after


def test_going_public_makes_a_new_target_group_too_and_moves_the_same_record(company):
    before, after = company["zoned"], company["public"]
    replaced = (f"{ELB}LoadBalancer", f"{ELB}TargetGroup", f"{ELB}Listener")
    assert ids(before, *replaced).isdisjoint(ids(after, *replaced))
    kept = ("Route53::RecordSet", "AutoScaling::AutoScalingGroup")
    assert ids(before, *kept) == ids(after, *kept)
    [(_, record)] = after.resources("Route53::RecordSet")
    assert ids(after, "AutoScaling::AutoScalingGroup") <= set(record["DependsOn"])


def test_the_balancer_outwaits_the_default_request_timeout(assembly):
    attributes = assembly["fleet"].properties(f"{ELB}LoadBalancer")["LoadBalancerAttributes"]
    assert {"Key": "idle_timeout.timeout_seconds", "Value": "310"} in attributes


def test_hosts_take_the_companys_key_and_role_as_they_are(company):
    stack = company["plain"]
    assert launch(stack)["BlockDeviceMappings"][0]["Ebs"]["KmsKeyId"] == KEY
    assert stack.properties("IAM::InstanceProfile")["Roles"] == ["ml"]
    assert ids(stack, "IAM::Role", "IAM::Policy") == set()

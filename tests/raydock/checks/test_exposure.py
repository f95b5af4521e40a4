import re

import pytest
from pydantic import ValidationError

from raydock.checks import check_service
from tests.entries import environment_in, hosts

ZONE = {"id": "Z0123", "name": "example.com"}
DOMAIN = {"name": "chat.example.com", "hosted_zone": ZONE}
CERTIFICATE = "arn:aws:acm:us-west-2:111122223333:certificate/1234"
PUBLIC = {"public": True, "domain": DOMAIN, "api_keys": "keys"}


def vpc(private, public):
    subnets = [f"subnet-0000000{number}" for number in range(private + public)]
    keys = {"id": "vpc-00000000", "subnets": subnets[:private], "public_subnets": subnets[private:]}
    return {"vpc": keys}


def test_a_domain_may_be_written_as_route_53_shows_it(tmp_path):
    shown = {
        "name": "Chat.Example.com.",
        "hosted_zone": {"id": "/hostedzone/Z0123", "name": "example.com."},
    }
    service = environment_in(tmp_path, services={"a": hosts(domain=shown)}).services["a"]
    assert service.domain.model_dump(exclude_none=True) == DOMAIN


@pytest.mark.parametrize(
    ("domain", "expected"),
    [
        ({"name": "chat.example.com"}, "give a `certificate`, or a `hosted_zone`"),
        ("chat.example.com", "give a `certificate`, or a `hosted_zone`"),
        (DOMAIN | {"name": "chat.myexample.com"}, "is not in the zone example.com"),
        (DOMAIN | {"name": f"{'a' * 60}.example.com"}, "ACM allows a name of 64"),
        (DOMAIN | {"certificate": "1234"}, "not an ARN such as"),
        (DOMAIN | {"hosted_zone": ZONE | {"id": "example.com"}}, "not a hosted zone's ID"),
        *(
            (DOMAIN | {"name": name}, "not a DNS name")
            for name in (
                "chat",
                "*.example.com",
                "https://example.com",
                "a_b.example.com",
                "1.2.3.4",
            )
        ),
    ],
)
def test_a_domain_that_aws_would_refuse_or_wait_on_is_refused_at_once(tmp_path, domain, expected):
    with pytest.raises(ValidationError, match=re.escape(expected)):
        environment_in(tmp_path, services={"a": hosts(domain=domain)})


@pytest.mark.parametrize(
    ("service", "top", "expected"),
    [
        (PUBLIC, {}, ""),
        (PUBLIC | {"allow_from": ["8.8.8.0/24", "0.0.0.0/0"]}, vpc(2, 2), ""),
        ({"public": True}, {}, "error: .* no `domain` or `api_keys`"),
        (PUBLIC | {"api_keys": None}, {}, "error: .* no `api_keys`"),
        (PUBLIC | {"domain": None}, {}, r"error: .* no `domain` \["),
        (PUBLIC, vpc(2, 1), "error: .* public subnets in two zones"),
        (PUBLIC, vpc(3, 2), "warning: .* a host gets no calls"),
        (PUBLIC, vpc(1, 2), ""),
        (PUBLIC, {"zones": ["usw2-az1"]}, "error: .* needs two zones"),
        ({"domain": DOMAIN, "allow_from": ["10.0.0.0/8"]}, vpc(1, 2), "error: .* needs two zones"),
        ({"domain": DOMAIN}, {}, "warning: .* nothing may call chat.example.com"),
        ({"domain": DOMAIN, "allow_from": ["8.8.8.0/24"]}, {}, "warning: .* is internal"),
        (PUBLIC | {"allow_from": [f"10.{n}.0.0/16" for n in range(31)]}, {}, "error: .* 30 ranges"),
        (
            PUBLIC | {"domain": DOMAIN | {"certificate": CERTIFICATE}},
            {"account": "444455556666"},
            "error: .* the certificate is in us-west-2 of 111122223333",
        ),
    ],
)
def test_a_service_is_reachable_only_as_its_file_means(tmp_path, service, top, expected):
    environment = environment_in(tmp_path, services={"a": hosts(**service)}, **top)
    found = [str(each) for each in check_service(environment, "a") if each.severity != "note"]
    assert len(found) == bool(expected), found
    assert re.match(expected, "".join(found))

"""The `domain` key: the name under which a load balancer answers with HTTPS."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from raydock.environment.fields import Section, matching

# ACM's limit on the first name of a certificate.
LONGEST_CERTIFIED_NAME = 64

DnsName = Annotated[
    str,
    AfterValidator(lambda name: name.lower().removesuffix(".")),
    matching(
        r"(?=.{,253}$)([a-z0-9]([a-z0-9-]{,61}[a-z0-9])?\.)+[a-z][a-z0-9-]{,61}[a-z0-9]",
        "a DNS name such as chat.example.com, with no https://, port or *",
    ),
]
ZoneId = Annotated[
    str,
    AfterValidator(lambda id: id.removeprefix("/hostedzone/")),
    matching(r"Z[0-9A-Z]{1,31}", "a hosted zone's ID, such as Z0123456789ABCDEFGHIJ"),
]
CertificateArn = Annotated[
    str,
    matching(
        r"arn:aws[a-z-]*:acm:[a-z0-9-]+:\d{12}:certificate/[\w-]+",
        "an ARN such as arn:aws:acm:us-west-2:111122223333:certificate/ID",
    ),
]


class HostedZone(Section):
    """A zone in Route 53, in the same account."""

    id: ZoneId = Field(description="The zone's ID.")
    name: DnsName = Field(description="The zone's name, such as example.com.")


class Domain(Section):
    """A name, and a certificate or the means to get one."""

    name: DnsName = Field(description="Such as chat.example.com.")
    certificate: CertificateArn | None = Field(
        None, description="The ARN of a certificate in ACM that covers the name."
    )
    hosted_zone: HostedZone | None = Field(
        None,
        description="The `id` and `name` of the Route 53 zone that gets the name's record. Without "
        "`certificate`, Raydock also requests one there.",
    )

    @model_validator(mode="before")
    @classmethod
    def _take_a_bare_name_as_far_as_the_remedy(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _have_a_certificate(self) -> Self:
        zone = self.hosted_zone
        if not (self.certificate or zone):
            raise ValueError("give a `certificate`, or a `hosted_zone` in which to request one")
        # The CDK would add the zone's name to it, and ACM would wait for 36 hours.
        if zone and not f".{self.name}".endswith(f".{zone.name}"):
            raise ValueError(f"{self.name} is not in the zone {zone.name}; write the whole name")
        if not self.certificate and len(self.name) > LONGEST_CERTIFIED_NAME:
            raise ValueError(
                f"ACM allows a name of {LONGEST_CERTIFIED_NAME} characters; shorten it, or give a "
                "wildcard `certificate`"
            )
        return self

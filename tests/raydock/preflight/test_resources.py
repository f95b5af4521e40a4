import json
from datetime import UTC, datetime, timedelta

import pytest

from raydock.aws.clients import Clients
from raydock.aws.policies.key import key_statements
from raydock.aws.policies.role import trust_policy
from raydock.preflight.deployed import Running
from raydock.preflight.resources.access import check_access
from raydock.preflight.resources.domains import check_domains
from raydock.preflight.resources.sources import check_sources
from tests.entries import KEY, endpoint, hosts
from tests.raydock.preflight.asking import ACCOUNT, found, inquiry_of, said
from tests.raydock.stubs import DENIED, session

CERTIFICATE = f"arn:aws:acm:us-west-2:{ACCOUNT}:certificate/1234abcd"
IMAGE = f"{ACCOUNT}.dkr.ecr.us-west-2.amazonaws.com/models:v1"
on_moto = pytest.mark.slow


@pytest.fixture(scope="module")
def moto(aws):
    return Clients(session())


def checked(clients, service=None, **keys):
    inquiry = inquiry_of(clients, service, **keys)
    check_access(inquiry)
    check_domains(inquiry, Running())
    check_sources(inquiry)
    return inquiry


@on_moto
def test_a_key_passes_once_it_has_the_printed_statements_and_while_it_is_enabled(moto):
    kms = moto("kms")
    arn = kms.create_key()["KeyMetadata"]["Arn"]
    inquiry = checked(moto, hosts(), kms_key=arn)
    assert found(inquiry) == [f"{each} policy-lacks" for each in ("error", "warning", "error")]
    assert "anything for logs.us-west-2.amazonaws.com" in said(inquiry)
    statements = key_statements(inquiry.environment)
    kms.put_key_policy(
        KeyId=arn, PolicyName="default", Policy=json.dumps({"Statement": statements})
    )
    assert found(checked(moto, hosts(), kms_key=arn)) == []
    kms.put_key_policy(
        KeyId=arn, PolicyName="default", Policy=json.dumps({"Statement": statements[:-1]})
    )
    assert "does not allow kms:CreateGrant for" in said(checked(moto, hosts(), kms_key=arn))
    kms.disable_key(KeyId=arn)
    assert found(checked(moto, kms_key=arn)) == ["error unusable-resource"]
    assert found(checked(moto, kms_key=KEY)) == ["error not-in-account"]
    signing = kms.create_key(KeySpec="ECC_NIST_P256", KeyUsage="SIGN_VERIFY")["KeyMetadata"]["Arn"]
    assert "not a symmetric key" in said(checked(moto, kms_key=signing))


@on_moto
def test_a_role_must_be_in_this_account_at_its_path_and_trust_the_service(moto):
    trust = json.dumps(trust_policy("sagemaker.amazonaws.com"))
    role = moto("iam").create_role(RoleName="m", Path="/ml/", AssumeRolePolicyDocument=trust)
    arn = role["Role"]["Arn"]
    assert checked(moto, endpoint(role=arn)).passed == ["the role m trusts sagemaker.amazonaws.com"]
    assert found(checked(moto, hosts(role=arn))) == ["error policy-lacks"]
    for wrong in (arn.replace("/ml/", "/"), arn.replace(ACCOUNT, "111122223333")):
        assert f"Did you mean {arn}?" in said(checked(moto, endpoint(role=wrong)))
    job = {"package": "a", "instance_type": "m5.large", "instance_role": f"{arn}-absent"}
    boundary = f"arn:aws:iam::{ACCOUNT}:policy/absent"
    inquiry = checked(moto, jobs={"job": job}, permissions_boundary=boundary)
    assert found(inquiry) == ["error not-in-account"] * 2


@on_moto
def test_every_kind_of_secret_is_described_and_none_is_read(moto):
    secrets, calls = moto("secretsmanager"), set()
    key = moto("kms").create_key()["KeyMetadata"]["Arn"]
    for name, more in ("good", {}), ("going", {}), ("keyed", {"KmsKeyId": key}):
        secrets.create_secret(Name=name, SecretString="hunter2", **more)
    secrets.create_secret(Name="empty")
    secrets.delete_secret(SecretId="going")
    far = moto("secretsmanager", "eu-west-1").create_secret(Name="far", SecretString="hunter2")
    secrets.meta.events.register("before-call", lambda model, **_: calls.add(model.name))
    service = hosts(
        secrets={"A": "good", "B": far["ARN"], "C": "going", "D": "keyed"},
        api_keys="absent",
        weights={"a": {"source": f"hf://a/b@{'0' * 40}", "token": "empty"}},
    )
    inquiry = checked(moto, service)
    assert found(inquiry) == [
        *("error unusable-resource", "warning policy-lacks"),
        *("error not-in-account", "error unusable-resource"),
    ]
    login = checked(moto, build="codebuild", docker_hub_secret="absent")
    assert found(login) == ["error not-in-account"]
    assert (len(inquiry.passed), calls) == (2, {"DescribeSecret"})


@on_moto
def test_a_zone_must_match_its_name_and_have_no_record_of_the_service_yet(moto, monkeypatch):
    # Those of moto do not start with Z.
    monkeypatch.setattr("moto.route53.models.create_route53_zone_id", lambda **_: "Z0123")
    route53 = moto("route53")
    id = route53.create_hosted_zone(Name="example.com", CallerReference="1")["HostedZone"]["Id"]
    record = {
        "Name": "b.example.com.",
        "Type": "A",
        "TTL": 1,
        "ResourceRecords": [{"Value": "10.0.0.1"}],
    }
    changes = {"Changes": [{"Action": "CREATE", "ResourceRecordSet": record}]}
    route53.change_resource_record_sets(HostedZoneId=id, ChangeBatch=changes)

    def findings(name, zone_id=id):
        zone = {"id": zone_id, "name": name.partition(".")[2]}
        return found(checked(moto, hosts(domain={"name": name, "hosted_zone": zone})))

    assert (findings("a.example.com"), findings("b.example.com")) == ([], ["error name-taken"])
    assert findings("a.example.org") == findings("a.example.com", "Z0") == ["error not-in-account"]


@on_moto
def test_a_package_or_weights_in_s3_must_be_there(moto):
    s3 = moto("s3")
    s3.create_bucket(Bucket="models", CreateBucketConfiguration={"LocationConstraint": "us-west-2"})
    for key in ("a/", "a/w.bin", "empty/", "model.tar.gz", "old.tar.gz.bak"):
        s3.put_object(Bucket="models", Key=key)
    weights = {"a": "s3://models/a/"}
    assert (
        len(checked(moto, hosts(package="s3://models/model.tar.gz", weights=weights)).passed) == 2
    )
    for uri in ("s3://models/old.tar.gz", "s3://models/empty/", "s3://absent/a/"):
        assert found(checked(moto, endpoint(package=uri))) == ["error not-in-account"]


@pytest.mark.parametrize(
    ("service", "findings"), [(endpoint, ["error unusable-resource"]), (hosts, [])]
)
def test_only_sagemaker_needs_the_package_in_its_own_region(stubs, service, findings):
    elsewhere = {"HTTPHeaders": {"x-amz-bucket-region": "eu-west-1"}}
    stubs.reply(
        "s3", "list_objects_v2", {"Contents": [{"Key": "a/b"}], "ResponseMetadata": elsewhere}
    )
    assert found(checked(stubs, service(package="s3://models/a/"))) == findings


@pytest.mark.parametrize(
    ("changes", "findings"),
    [
        ({}, []),
        ({"SubjectAlternativeNames": ["*.example.com"]}, ["error unusable-resource"]),
        ({"Status": "PENDING_VALIDATION"}, ["error unusable-resource"]),
        ({"NotAfter": datetime.now(UTC) + timedelta(days=9)}, ["warning unusable-resource"]),
        ("ResourceNotFoundException", ["error not-in-account"]),
        (DENIED, ["warning no-answer"]),
    ],
)
def test_a_certificate_must_be_issued_and_cover_the_name(stubs, changes, findings):
    issued = {
        "Status": "ISSUED",
        "DomainName": "example.com",
        "SubjectAlternativeNames": ["*.ML.example.com"],
    }
    reply = changes if isinstance(changes, str) else {"Certificate": issued | changes}
    stubs.reply("acm", "describe_certificate", reply)
    inquiry = checked(stubs, hosts(domain={"name": "a.ml.example.com", "certificate": CERTIFICATE}))
    assert (found(inquiry), bool(inquiry.passed)) == (findings, not findings)


def test_acm_cannot_validate_in_a_private_zone(stubs):
    zone = {
        "Id": "Z0",
        "Name": "example.com.",
        "CallerReference": "1",
        "Config": {"PrivateZone": True},
    }
    stubs.reply("route53", "get_hosted_zone", {"HostedZone": zone})
    stubs.reply("route53", "list_resource_record_sets", "AccessDenied")
    domain = {"name": "a.example.com", "hosted_zone": {"id": "Z0", "name": "example.com"}}
    assert found(checked(stubs, hosts(domain=domain))) == [
        "error unusable-resource",
        "warning no-answer",
    ]


OCI = {"images": [{"imageManifestMediaType": "application/vnd.oci.image.index.v1+json"}]}


@pytest.mark.parametrize(
    ("service", "reply", "findings"),
    [
        (hosts, OCI, []),
        (endpoint, OCI, ["error oci-manifest"]),
        (endpoint, {"images": []}, ["error not-in-account"]),
        (endpoint, "RepositoryNotFoundException", ["error not-in-account"]),
    ],
)
def test_an_image_must_be_in_ecr_in_a_format_that_its_platform_takes(
    stubs, service, reply, findings
):
    asked = {"registryId": ACCOUNT, "repositoryName": "models", "imageIds": [{"imageTag": "v1"}]}
    stubs.reply("ecr", "batch_get_image", reply, asked)
    assert found(checked(stubs, service(image=IMAGE))) == findings


@pytest.mark.parametrize("count", [0, 1])
def test_a_pinned_ami_must_be_in_the_region(stubs, count):
    stubs.reply("ec2", "describe_images", {"Images": [{}] * count})
    assert found(checked(stubs, hosts(ami="ami-0abc1234"))) == ["error not-in-account"] * (
        1 - count
    )

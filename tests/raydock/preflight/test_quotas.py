from collections import Counter
from datetime import UTC, datetime

import pytest

from raydock.preflight.deployed import Running
from raydock.preflight.quotas import check_quotas, names
from raydock.preflight.quotas.needs import at_largest, for_deploy, quota_needs
from raydock_runtime.findings import RaydockError
from tests.entries import endpoint, hosts
from tests.raydock.preflight.asking import found, inquiry_of, said
from tests.raydock.stubs import DENIED, THROTTLED

G5, G_VCPUS = "ml.g5.xlarge", names.instance_quota("g5.xlarge")
RANGE = {"min": 2, "max": 4}
VPC = {"id": "vpc-0abc1234", "subnets": ["subnet-0abc1234"]}
METRIC = {
    "MetricNamespace": "AWS/Usage",
    "MetricName": "ResourceCount",
    "MetricDimensions": {"Class": "G/OnDemand"},
}
SIX_AT_NOON = [{"cron": "0 12 * * *", "instances": 6}, {"cron": "0 13 * * *", "instances": 1}]


def running(type_name=None, count=0, spot=False):
    return Running({"api": Counter({(type_name, spot): count})} if type_name else {})


def needed(now, api=None, **keys):
    needs = quota_needs(inquiry_of(None, api, **keys).environment, now)
    return {quota: (for_deploy(each), at_largest(each)) for quota, each in needs.items()}


@pytest.mark.parametrize(
    ("service", "now", "amounts"),
    [
        (endpoint(G5), running(), (1, 2)),
        (endpoint(G5), running(G5, 1), (2, 2)),
        (endpoint(G5, instances=RANGE), running(G5, 3), (5, 6)),
        (endpoint(G5, instances=RANGE, keep_instance_count=True), running(G5, 3), (6, 8)),
        (endpoint(G5), running("ml.g6.xlarge", 1), (1, 2)),
        (endpoint(G5, mode="async", instances={"min": 0, "max": 2}), running(G5, 0), (1, 3)),
        (endpoint(G5, instances={"min": 0, "max": 3}), running(G5, 3), (4, 4)),
        (endpoint(G5, schedule=SIX_AT_NOON), running(), (1, 7)),
        (hosts("g5.xlarge", instances=RANGE), running(), (8, 20)),
        (hosts("g5.xlarge", instances=RANGE), running("g5.xlarge", 2), (12, 20)),
        (hosts("g5.xlarge", fallback_types=["g6.2xlarge"]), running(), (4, 16)),
        (hosts("g5.xlarge"), running("g5.xlarge", 1, spot=True), (4, 8)),
    ],
)
def test_a_service_needs_room_for_this_deploy_and_for_an_update_at_full_size(service, now, amounts):
    assert needed(now, service)[names.instance_quota(service["instance_type"])] == amounts


def test_a_misspelt_type_is_refused_and_not_passed_over():
    with pytest.raises(RaydockError, match="Did you mean"):
        needed(running(), endpoint("ml.g5.xlarg"))


def test_services_share_a_quota_and_only_one_at_a_time_has_two_fleets():
    services = {"a": endpoint(G5, instances=2), "b": endpoint(G5, instances=3), "c": endpoint()}
    now = Running({"a": Counter({(G5, False): 2}), "b": Counter({(G5, False): 3})})
    needs = needed(now, services=services)
    assert (needs[names.instance_quota(G5)], needs[names.ALL_ENDPOINTS]) == ((8, 8), (9, 9))


def test_a_fallback_type_and_a_job_need_nothing_until_they_run():
    job = {"package": "a", "instance_type": "g6.xlarge", "parallel_runs": 3}
    needs = needed(running(), endpoint(G5, fallback_types=["ml.g6.xlarge"]), jobs={"job": job})
    assert needs[names.instance_quota("ml.g6.xlarge")] == (0, 2)
    assert needs[names.instance_quota("g6.xlarge", spot=True)] == (0, 12)


def test_a_new_network_needs_a_vpc_and_staging_needs_a_build():
    service = hosts(weights={"a": f"hf://a/b@{'0' * 40}"})
    jobs = {"job": {"package": "a", "instance_type": "g6.xlarge", "nodes": 2}}
    extras = {names.VPCS, names.ADDRESSES, names.STAGING_BUILDS}
    assert extras <= needed(running(), service, jobs=jobs).keys()
    assert extras & needed(Running({"network": Counter()}), service).keys() == {
        names.STAGING_BUILDS
    }
    assert not extras & needed(running(), hosts(), vpc=VPC).keys()


@pytest.mark.parametrize(
    ("type_name", "kind"),
    [
        ("gr6.4xlarge", "G and VT"),
        ("p4d.24xlarge", "P"),
        ("dl1.24xlarge", "DL"),
        ("d3.xlarge", "Standard"),
        ("inf2.xlarge", "Inf"),
        ("i4i.large", "Standard"),
        ("u7i-6tb.112xlarge", "High Memory"),
    ],
)
def test_a_type_counts_against_its_class(type_name, kind):
    assert names.instance_quota(type_name).name == f"Running On-Demand {kind} instances"


def has(stubs, value, *in_use, call="get_service_quota", code=None, service="ec2"):
    """A quota, and then its use in each of the last minutes, which arrive newest first."""
    expected = code and {"ServiceCode": service, "QuotaCode": code}
    stubs.reply(
        "service-quotas", call, {"Quota": {"Value": value, "UsageMetric": METRIC}}, expected
    )
    points = [
        {"Timestamp": datetime(2026, 1, 1, 0, minute, tzinfo=UTC), "Maximum": count}
        for minute, count in enumerate(in_use)
    ]
    stubs.reply("cloudwatch", "get_metric_statistics", {"Datapoints": points[::-1]})


def checked(stubs, service=None, now=None, **keys):
    inquiry = inquiry_of(stubs, service or hosts("g5.xlarge"), **{"vpc": VPC} | keys)
    check_quotas(inquiry, now or running())
    return inquiry


def test_a_quota_that_was_never_raised_is_awss_default_and_the_remedy_requests_enough(stubs):
    stubs.reply("service-quotas", "get_service_quota", "NoSuchResourceException")
    has(stubs, 0, call="get_aws_default_service_quota", code=G_VCPUS.code)
    assert said(checked(stubs)) == (
        'error: api: the quota "Running On-Demand G and VT instances" is 0 vCPUs; this deploy '
        "needs 4 [quota-too-low]\n  aws service-quotas request-service-quota-increase "
        "--service-code ec2 --quota-code L-DB2E81BA --desired-value 8 --region us-west-2"
    )


@pytest.mark.parametrize(
    ("in_use", "own", "findings"),
    [
        ([], 0, []),
        ([16, 8], 0, []),
        ([12], 0, ["warning quota-too-low"]),
        ([8, 16], 0, ["error quota-too-low"]),
        ([12], 1, []),
        ([16], 1, ["error quota-too-low"]),
    ],
)
def test_what_others_use_now_is_taken_off_and_what_the_service_holds_is_not(
    stubs, in_use, own, findings
):
    has(stubs, 16, *in_use)
    inquiry = checked(stubs, now=running("g5.xlarge", own))
    assert (found(inquiry), len(inquiry.passed)) == (findings, 0 if findings else 1)


@pytest.mark.parametrize("refusal", [DENIED, THROTTLED, "TooManyRequestsException"])
def test_a_refused_quota_is_unknown(stubs, refusal):
    stubs.reply("service-quotas", "get_service_quota", refusal)
    inquiry = checked(stubs)
    assert (found(inquiry), inquiry.passed) == (["warning no-answer"], [])
    assert f"GetServiceQuota was {'denied' if refusal == DENIED else 'throttled'}" in said(inquiry)


@pytest.mark.parametrize(
    ("value", "finding"), [(64, "warning no-answer"), (0, "error quota-too-low")]
)
@pytest.mark.parametrize("unread", ["use", "stacks", "metric"])
def test_without_its_use_a_quota_can_fail_but_never_pass(stubs, value, finding, unread):
    quota = {"Value": value} | ({} if unread == "metric" else {"UsageMetric": METRIC})
    stubs.reply("service-quotas", "get_service_quota", {"Quota": quota})
    if unread == "use":
        stubs.reply("cloudwatch", "get_metric_statistics", "AccessDenied")
    inquiry = checked(stubs, now=Running(unknown={"api"} if unread == "stacks" else set()))
    assert (found(inquiry), inquiry.passed) == ([finding], [])


def lists(stubs, *quotas, **more):
    page = [{"QuotaName": name, "QuotaCode": code} for name, code in quotas]
    stubs.reply("service-quotas", "list_aws_default_service_quotas", {"Quotas": page, **more})


@pytest.mark.parametrize("throttled", [False, True])
def test_a_sagemaker_types_code_is_looked_for_once_through_every_page(stubs, throttled):
    lists(stubs, ("ml.m5.xlarge for training job usage", "L-A"), NextToken="2")
    lists(stubs, NextToken="3")
    lists(stubs, ("ml.m5.xlarge for endpoint usage", "L-B"), NextToken="4")
    stubs.reply("service-quotas", "list_aws_default_service_quotas", THROTTLED if throttled else {})
    for _ in range(2):
        has(stubs, 2, code="L-B", service="sagemaker")
        has(stubs, 20, code=names.ALL_ENDPOINTS.code, service="sagemaker")
        inquiry = checked(stubs, endpoint())
        assert (found(inquiry), len(inquiry.passed)) == ([], 2)


def test_a_type_that_the_region_lists_no_quota_for_is_unknown(stubs):
    lists(stubs)
    has(stubs, 20)
    assert "us-west-2 has no such quota" in said(checked(stubs, endpoint()))


def test_p5_on_spot_falls_back_to_the_quota_of_all_p_types(stubs):
    for call in ("get_service_quota", "get_aws_default_service_quota"):
        stubs.reply("service-quotas", call, "NoSuchResourceException")
    has(stubs, 0, code="L-7212CCBC")
    assert "L-7212CCBC --desired-value 384" in said(checked(stubs, hosts("p5.48xlarge", spot=True)))


def test_a_region_that_is_full_of_vpcs_has_no_room_for_the_network(stubs):
    has(stubs, 64)
    stubs.reply("service-quotas", "get_service_quota", {"Quota": {"Value": 5}})
    stubs.reply("ec2", "describe_vpcs", {"Vpcs": [{}] * 3, "NextToken": "2"})
    stubs.reply("ec2", "describe_vpcs", {"Vpcs": [{}] * 2})
    assert "is 5, of which others use 5; this deploy needs 1" in said(checked(stubs, vpc=None))


def test_images_that_codebuild_builds_need_a_medium_build(stubs):
    has(stubs, 64)
    asked = {"ServiceCode": "codebuild", "QuotaCode": names.IMAGE_BUILDS.code}
    stubs.reply("service-quotas", "get_service_quota", {"Quota": {"Value": 0}}, asked)
    inquiry = checked(stubs, build="codebuild")
    assert 'Linux/Medium environment" is 0; this deploy needs 1' in said(inquiry)

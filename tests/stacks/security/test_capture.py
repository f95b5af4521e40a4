import pytest

from raydock.local.rehearsal.assembly import text
from raydock_stacks.workload.request_folders import expiring_folders
from tests.entries import endpoint, environment_in
from tests.stacks.synthesis import permissions, synthesised


def expiries(assembly):
    rules = assembly["foundation"].properties("S3::Bucket")["LifecycleConfiguration"]["Rules"]
    return {rule["Prefix"]: rule for rule in rules if "ExpirationInDays" in rule}


def test_captured_calls_go_where_the_role_may_write_and_expire_there(secure):
    capture = secure["isolated"].properties("SageMaker::EndpointConfig")["DataCaptureConfig"]
    assert (capture["EnableCapture"], capture["InitialSamplingPercentage"]) == (True, 10)
    assert {each["CaptureMode"] for each in capture["CaptureOptions"]} == {"Input", "Output"}
    folder = text(capture["DestinationS3Uri"]).removeprefix("s3://")
    allowed = permissions(secure["isolated"])["s3:PutObject"]
    assert any(arn.endswith(f":::{folder}/*") for arn in allowed)
    rule = expiries(secure)[f"{folder.partition('/')[2]}/"]
    assert rule["ExpirationInDays"] == 14
    assert rule["NoncurrentVersionExpiration"] == {"NoncurrentDays": 1}


def test_at_zero_percent_earlier_captures_still_expire(tmp_path):
    services = {"stopped": endpoint(capture_percent=0), "never": endpoint()}
    assert expiring_folders(environment_in(tmp_path, services=services)) == ["capture/stopped/"]


def test_nothing_expires_when_the_file_says_null(tmp_path):
    services = {"queue": endpoint(mode="async")}
    assert expiries(synthesised(tmp_path, services=services, request_retention_days=None)) == {}


def test_an_async_endpoint_is_not_captured_twice(tmp_path):
    with pytest.raises(ValueError, match="remove capture_percent"):
        environment_in(tmp_path, services={"a": endpoint(mode="async", capture_percent=5)})

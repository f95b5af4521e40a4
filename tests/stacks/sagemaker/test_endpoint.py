import re
import tarfile

import pytest

from raydock.local.rehearsal.assembly import text
from tests.stacks.every_kind import AWKWARD, PREBUILT
from tests.stacks.synthesis import outputs_of, permissions

ENDPOINTS = ["cpu", "gpu", "queue", "extras", "prebuilt"]


def variant(stack):
    [only] = stack.properties("SageMaker::EndpointConfig")["ProductionVariants"]
    return only


def container(stack):
    return stack.properties("SageMaker::Model")["PrimaryContainer"]


def policies(stack):
    found = stack.resources("ApplicationAutoScaling::ScalingPolicy")
    return {policy["Properties"]["PolicyType"]: (id, policy["Properties"]) for id, policy in found}


def rollout(stack):
    return stack.properties("SageMaker::Endpoint")["DeploymentConfig"]


def test_the_package_is_a_gzipped_tar_and_not_a_zip(assembly):
    source = container(assembly["cpu"])["ModelDataSource"]["S3DataSource"]
    assert (source["S3DataType"], source["CompressionType"]) == ("S3Object", "Gzip")
    assert text(source["S3Uri"]).endswith(".gz")
    assert "ModelDataUrl" not in container(assembly["cpu"])
    with tarfile.open(assembly.container("cpu").package, "r:gz") as archive:
        assert sorted(archive.getnames()) == ["config.yaml", "deployment.py"]


def test_a_folder_on_s3_is_read_uncompressed_and_nothing_is_uploaded(assembly):
    assert container(assembly["prebuilt"])["ModelDataSource"]["S3DataSource"] == {
        "S3Uri": "s3://models/llm/",
        "S3DataType": "S3Prefix",
        "CompressionType": "None",
    }
    assert container(assembly["prebuilt"])["Image"] == f"{PREBUILT}:2.61-cu130"
    assert assembly["prebuilt"].assets["dockerImages"] == {}


@pytest.mark.parametrize("name", ["cpu", "gpu", "host"])
def test_a_current_docker_builds_a_manifest_that_sagemaker_accepts(assembly, name):
    [image] = assembly[name].assets["dockerImages"].values()
    assert image["source"]["platform"] == "linux/amd64"
    assert image["source"]["dockerOutputs"] == ["type=docker,oci-mediatypes=false"]


@pytest.mark.parametrize(
    ("name", "ami"),
    [
        ("cpu", None),
        ("gpu", "al2-ami-sagemaker-inference-gpu-3-1"),
        ("prebuilt", "al2023-ami-sagemaker-inference-gpu-4-1"),
    ],
)
def test_the_ami_follows_the_images_cuda_on_gpu_types_only(assembly, name, ami):
    assert variant(assembly[name]).get("InferenceAmiVersion") == ami


def test_a_type_with_a_local_disk_gets_no_volume_size_or_key(assembly):
    assert "VolumeSizeInGB" not in variant(assembly["gpu"])
    assert "KmsKeyId" not in assembly["gpu"].properties("SageMaker::EndpointConfig")


def test_only_the_endpoint_is_named_and_it_finds_the_others_by_name_not_arn(assembly):
    stack = assembly["gpu"]
    [(model_id, model)] = stack.resources("SageMaker::Model")
    [(config_id, config)] = stack.resources("SageMaker::EndpointConfig")
    endpoint = stack.properties("SageMaker::Endpoint")
    assert "ModelName" not in model["Properties"]
    assert "EndpointConfigName" not in config["Properties"]
    assert endpoint["EndpointName"] == "raydock-test-gpu"
    assert variant(stack)["ModelName"] == {"Fn::GetAtt": [model_id, "ModelName"]}
    assert endpoint["EndpointConfigName"] == {"Fn::GetAtt": [config_id, "EndpointConfigName"]}


@pytest.mark.parametrize("name", ENDPOINTS)
def test_the_model_waits_for_every_policy_of_its_role(assembly, name):
    stack = assembly[name]
    [(_, model)] = stack.resources("SageMaker::Model")
    attached = [id for id, _ in stack.resources("IAM::Policy")]
    assert attached
    assert set(attached) <= set(model["DependsOn"])


@pytest.mark.parametrize("name", ENDPOINTS)
def test_the_runtime_gives_up_before_sagemaker_does(assembly, name):
    limits = variant(assembly[name])
    assert limits["ModelDataDownloadTimeoutInSeconds"] == 900
    assert limits["ContainerStartupHealthCheckTimeoutInSeconds"] == 900
    own = container(assembly[name])["Environment"].get("RAYDOCK_STARTUP_TIMEOUT")
    assert own == (None if name == "prebuilt" else "840")


def test_the_container_gets_the_users_values_as_they_are_and_secrets_by_name(assembly):
    variables = assembly.container("extras").variables
    assert AWKWARD.items() <= variables.items()
    assert variables["SM_RAYSERVE_APP"] == "deployment:app"
    assert variables["RAYDOCK_SECRET_HF_TOKEN"] == "prod/huggingface"
    assert variables["AWS_DEFAULT_REGION"] == "us-west-2"
    assert "HF_TOKEN" not in variables
    assert all(re.fullmatch(r"[a-zA-Z_]\w*", key) for key in variables)


@pytest.mark.parametrize(
    ("name", "routing"), [("cpu", "ALL_AT_ONCE"), ("queue", "ALL_AT_ONCE"), ("gpu", "CANARY")]
)
def test_an_update_has_a_canary_only_where_that_is_half_the_fleet_or_less(assembly, name, routing):
    policy = rollout(assembly[name])["BlueGreenUpdatePolicy"]
    traffic = policy["TrafficRoutingConfiguration"]
    assert traffic["Type"] == routing
    canary = traffic.get("CanarySize", {"Value": 0})["Value"]
    assert 2 * canary <= variant(assembly[name])["InitialInstanceCount"]
    assert traffic["WaitIntervalInSeconds"] < policy["MaximumExecutionTimeoutInSeconds"] <= 28_800


def test_an_update_rolls_back_on_alarms_that_watch_only_the_new_fleet(assembly):
    stack = assembly["extras"]
    [(config_id, _)] = stack.resources("SageMaker::EndpointConfig")
    alarms = {id: alarm["Properties"] for id, alarm in stack.resources("CloudWatch::Alarm")}
    watched = [a["AlarmName"]["Ref"] for a in rollout(stack)["AutoRollbackConfiguration"]["Alarms"]]
    thresholds = {alarms[id]["MetricName"]: alarms[id]["Threshold"] for id in watched}
    assert thresholds == {"Invocation5XXErrors": 0.05, "ModelLatency": 500_000}
    [pattern] = permissions(stack)["cloudwatch:DescribeAlarms"]
    for alarm in map(alarms.get, watched):
        assert {each["Name"]: text(each["Value"]) for each in alarm["Dimensions"]} == {
            "EndpointName": "raydock-test-extras",
            "VariantName": "AllTraffic",
            "EndpointConfigName": f"${{{config_id}}}",
        }
        assert text(alarm["AlarmName"]).endswith(f"${{{config_id}}}")
        assert text(alarm["AlarmName"]).startswith(pattern.partition(":alarm:")[2].rstrip("*"))
        assert alarm["TreatMissingData"] == "notBreaching"


def test_a_real_time_call_goes_to_the_least_busy_instance(assembly):
    routing = variant(assembly["gpu"])["RoutingConfig"]
    assert routing == {"RoutingStrategy": "LEAST_OUTSTANDING_REQUESTS"}
    assert "RoutingConfig" not in variant(assembly["queue"])


@pytest.mark.parametrize("name", ENDPOINTS)
def test_sagemaker_does_not_ask_the_container_for_metrics(assembly, name):
    config = assembly[name].properties("SageMaker::EndpointConfig")
    assert config["MetricsConfig"] == {"EnableDetailedObservability": False}


def notifying_alarms(stack):
    return [a["Properties"] for id, a in stack.resources("CloudWatch::Alarm") if "Monitoring" in id]


def test_a_timeout_counts_towards_an_alarm_and_a_callers_mistake_does_not(assembly):
    [alarm] = (alarm for alarm in notifying_alarms(assembly["cpu"]) if "Metrics" in alarm)
    formula, *inputs = alarm["Metrics"]
    expression = formula["Expression"]
    for each in inputs:
        counted = each["MetricStat"]["Metric"]
        assert {d["Name"] for d in counted["Dimensions"]} == {"EndpointName", "VariantName"}
        expression = expression.replace(each["Id"], counted["MetricName"])
    share = "(FILL(InvocationModelErrors, 0) - FILL(Invocation4XXErrors, 0)) / Invocations"
    assert share in expression
    assert alarm["Threshold"] == 0.05


def test_one_failed_or_expired_async_call_is_an_alarm_that_rolls_nothing_back(assembly):
    alarms = {alarm["MetricName"]: alarm for alarm in notifying_alarms(assembly["queue"])}
    for name in ("InvocationFailures", "ExpiredRequests"):
        assert (alarms[name]["Threshold"], alarms[name]["DatapointsToAlarm"]) == (0, 1)
    assert len(rollout(assembly["queue"])["AutoRollbackConfiguration"]["Alarms"]) == 2


def test_async_calls_expire_but_not_what_an_earlier_release_stored(assembly):
    stack = assembly["queue"]
    paths = stack.properties("SageMaker::EndpointConfig")["AsyncInferenceConfig"]["OutputConfig"]
    written = [outputs_of(stack)["AsyncInput"], *map(text, paths.values())]
    rules = assembly["foundation"].properties("S3::Bucket")["LifecycleConfiguration"]["Rules"]
    expiring = {r["Prefix"]: r["ExpirationInDays"] for r in rules if "ExpirationInDays" in r}
    assert expiring == {uri.split("/", 3)[3]: 30 for uri in written}
    for earlier in ("input", "output", "failure"):
        assert not f"async/queue/{earlier}/0123.out".startswith(tuple(expiring))


def test_a_range_of_instances_scales_on_concurrency_once_the_endpoint_exists(assembly):
    stack = assembly["gpu"]
    [(endpoint_id, _)] = stack.resources("SageMaker::Endpoint")
    [(_, target)] = stack.resources("ApplicationAutoScaling::ScalableTarget")
    assert endpoint_id in target["DependsOn"]
    assert target["Properties"]["ResourceId"] == "endpoint/raydock-test-gpu/variant/AllTraffic"
    assert (target["Properties"]["MinCapacity"], target["Properties"]["MaxCapacity"]) == (2, 4)
    [(_, policy)] = policies(stack).values()
    assert policy["TargetTrackingScalingPolicyConfiguration"]["PredefinedMetricSpecification"] == {
        "PredefinedMetricType": "SageMakerVariantConcurrentRequestsPerModelHighResolution"
    }


def test_a_fixed_count_has_no_scalable_target_to_block_a_change_of_type(assembly):
    assert list(assembly["cpu"].resources("ApplicationAutoScaling::ScalableTarget")) == []


def test_a_fixed_count_wins_over_keeping_the_current_one(assembly):
    for name in ("extras", "gpu"):
        assert "RetainAllVariantProperties" not in assembly[name].properties("SageMaker::Endpoint")
    kept, plain = (
        dict(assembly[n].resources("SageMaker::EndpointConfig")) for n in ("extras", "gpu")
    )
    assert kept.keys() != plain.keys()


def test_an_async_endpoint_starts_with_one_instance_and_scales_to_none(assembly):
    stack = assembly["queue"]
    assert variant(stack)["InitialInstanceCount"] == 1
    assert stack.properties("ApplicationAutoScaling::ScalableTarget")["MinCapacity"] == 0
    _, tracking = policies(stack)["TargetTrackingScaling"]
    watched = tracking["TargetTrackingScalingPolicyConfiguration"]["CustomizedMetricSpecification"]
    assert watched["MetricName"] == "ApproximateBacklogSizePerInstance"


def test_a_single_request_wakes_an_async_endpoint(assembly):
    stack = assembly["queue"]
    policy_id, step = policies(stack)["StepScaling"]
    alarms = (alarm["Properties"] for _, alarm in stack.resources("CloudWatch::Alarm"))
    [alarm] = (alarm for alarm in alarms if alarm["AlarmActions"] == [{"Ref": policy_id}])
    assert (alarm["MetricName"], alarm["Threshold"]) == ("HasBacklogWithoutCapacity", 1)
    assert alarm["ComparisonOperator"] == "GreaterThanOrEqualToThreshold"
    assert step["StepScalingPolicyConfiguration"]["StepAdjustments"] == [
        {"MetricIntervalLowerBound": 0, "ScalingAdjustment": 1}
    ]


def test_an_async_endpoint_takes_calls_of_an_hour_and_a_gigabyte(assembly):
    variables = assembly.container("queue").variables
    assert int(variables["RAYSERVE_BACKEND_TIMEOUT"]) >= 3600
    assert int(variables["RAYDOCK_MAX_BODY_BYTES"]) >= 2**30
    assert "RAYSERVE_BACKEND_TIMEOUT" not in assembly.container("gpu").variables


def test_an_async_endpoint_reads_and_writes_only_its_own_folders(assembly):
    stack = assembly["queue"]
    paths = stack.properties("SageMaker::EndpointConfig")["AsyncInferenceConfig"]["OutputConfig"]
    allowed = {
        action: {f"s3://{arn.partition(':::')[2]}" for arn in arns}
        for action, arns in permissions(stack).items()
    }
    assert allowed["s3:PutObject"] == {
        text(path).replace("expiring/", "*") for path in paths.values()
    }
    assert text(paths["S3FailurePath"]).endswith("/async/queue/failure/expiring/")
    assert outputs_of(stack)["AsyncInput"].replace("expiring/", "*") in allowed["s3:GetObject"]

import pytest

from raydock import outputs
from raydock.aws.policies.key import key_statements
from raydock.local.rehearsal.assembly import text
from raydock_stacks.sagemaker.component import endpoint_id
from tests.entries import KEY, endpoint, environment_in
from tests.stacks.every_kind import OFFICE_HOURS
from tests.stacks.synthesis import assembled, outputs_of, permissions

NAME, ZERO = "raydock-test-sleepy", {"min": 0, "max": 2}
VPC = {"id": "vpc-00000000", "subnets": ["subnet-00000001", "subnet-00000002"]}


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    services = {
        "locked": endpoint(instances=ZERO, in_vpc=True, network_isolation=True),
        "lent": endpoint(instances=ZERO, role="arn:aws:iam::111122223333:role/models"),
        "timed": endpoint(schedule=OFFICE_HOURS, fallback_types=["ml.m5d.xlarge"], mode="async"),
    }
    root = tmp_path_factory.mktemp("private")
    return assembled(environment_in(root, services=services, vpc=VPC, kms_key=KEY))


def variant(stack):
    [only] = stack.properties("SageMaker::EndpointConfig")["ProductionVariants"]
    return only


def one(stack, kind):
    [found] = stack.resources(kind)
    return found


def policies(stack):
    found = stack.resources("ApplicationAutoScaling::ScalingPolicy")
    return {each["Properties"]["PolicyType"]: (id, each["Properties"]) for id, each in found}


def test_the_config_has_the_role_and_no_model_and_may_have_no_instance(assembly):
    stack = assembly["sleepy"]
    role = stack.properties("SageMaker::Model")["ExecutionRoleArn"]
    assert stack.properties("SageMaker::EndpointConfig")["ExecutionRoleArn"] == role
    assert not [key for key in variant(stack) if key.startswith(("Model", "ContainerStartup"))]
    assert variant(stack)["InitialInstanceCount"] == 1
    assert variant(stack)["InferenceAmiVersion"]
    # One above the most copies, which the schedule sets.
    managed = {"Status": "ENABLED", "MinInstanceCount": 0, "MaxInstanceCount": 5}
    assert variant(stack)["ManagedInstanceScaling"] == managed


def test_the_component_starts_with_a_copy_that_has_every_gpu_and_reserves_little_memory(assembly):
    component = assembly["sleepy"].properties("SageMaker::InferenceComponent")
    assert component["RuntimeConfig"] == {"CopyCount": 1}
    needs = {"MinMemoryRequiredInMb": 1024, "NumberOfAcceleratorDevicesRequired": 1}
    assert component["Specification"]["ComputeResourceRequirements"] == needs
    assert set(component["Specification"]["StartupParameters"].values()) == {900}
    assert "DeploymentConfig" not in component | assembly["sleepy"].properties(
        "SageMaker::Endpoint"
    )
    assert outputs_of(assembly["sleepy"])[outputs.INFERENCE_COMPONENT] == NAME


def test_a_cpu_type_asks_for_no_accelerator(private):
    specification = private["lent"].properties("SageMaker::InferenceComponent")["Specification"]
    needs = {"MinMemoryRequiredInMb": 1024, "NumberOfCpuCoresRequired": 2}
    assert specification["ComputeResourceRequirements"] == needs


def test_a_destroy_takes_the_target_then_the_component_then_the_endpoint(assembly):
    stack = assembly["sleepy"]
    id, component = one(stack, "SageMaker::InferenceComponent")
    assert id in one(stack, "ApplicationAutoScaling::ScalableTarget")[1]["DependsOn"]
    endpoint_name = component["Properties"]["EndpointName"]
    assert endpoint_name["Fn::GetAtt"][0] == one(stack, "SageMaker::Endpoint")[0]


def test_a_refused_call_wakes_the_component(assembly):
    stack = assembly["sleepy"]
    target = stack.properties("ApplicationAutoScaling::ScalableTarget")
    assert (target["ResourceId"], target["MinCapacity"]) == (f"inference-component/{NAME}", 0)
    assert target["ScalableDimension"] == "sagemaker:inference-component:DesiredCopyCount"
    assert "InferenceComponentConcurrentRequests" in str(policies(stack)["TargetTrackingScaling"])
    id, policy = policies(stack)["StepScaling"]
    steps = policy["StepScalingPolicyConfiguration"]
    assert steps["StepAdjustments"] == [{"MetricIntervalLowerBound": 0, "ScalingAdjustment": 1}]
    assert (steps["AdjustmentType"], steps["Cooldown"]) == ("ChangeInCapacity", 60)
    alarms = [alarm["Properties"] for _, alarm in stack.resources("CloudWatch::Alarm")]
    [alarm] = [each for each in alarms if each["AlarmActions"] == [{"Ref": id}]]
    assert alarm["MetricName"] == "NoCapacityInvocationFailures"
    assert alarm["Dimensions"] == [{"Name": "InferenceComponentName", "Value": NAME}]
    assert (alarm["Threshold"], alarm["EvaluationPeriods"]) == (1, 1)


def test_alarms_and_graphs_watch_the_component_and_not_the_variant(assembly):
    for kind in ("CloudWatch::Alarm", "CloudWatch::Dashboard"):
        for _, resource in assembly["sleepy"].resources(kind):
            assert "InferenceComponentName" in str(resource)
            assert "VariantName" not in str(resource)


def test_an_endpoint_that_cannot_wake_is_reported_unless_it_may_be_off(assembly):
    def reported(name):
        return any("Asleep" in id for id, _ in assembly[name].resources("CloudWatch::Alarm"))

    assert (reported("sleepy"), reported("pooled")) == (True, False)


def test_the_components_log_is_kept_encrypted_and_writable_beside_the_endpoints(private):
    names = [
        f"/aws/sagemaker/{of}/raydock-test-locked" for of in ("Endpoints", "InferenceComponents")
    ]
    groups = [group["Properties"] for _, group in private["foundation"].resources("Logs::LogGroup")]
    assert set(names) <= {group["LogGroupName"] for group in groups if group["KmsKeyId"] == KEY}
    assert outputs_of(private["locked"])[outputs.LOG_GROUP] == names[1]
    for action in ("logs:PutLogEvents", "logs:CreateLogGroup"):
        assert {arn.split(":")[-2] for arn in permissions(private["locked"])[action]} == set(names)
    assert "InferenceComponents/raydock-test-*" in str(key_statements(private.environment))


def test_the_config_repeats_the_models_network_and_a_given_role(private):
    model, config = (
        private["locked"].properties(f"SageMaker::{k}") for k in ("Model", "EndpointConfig")
    )
    assert config["EnableNetworkIsolation"] is model["EnableNetworkIsolation"] is True
    assert config["VpcConfig"] == model["VpcConfig"]
    assert config["KmsKeyId"] == KEY
    lent = private["lent"].properties("SageMaker::EndpointConfig")
    assert lent["ExecutionRoleArn"].endswith(":role/models")


def test_an_ordinary_config_has_no_role_or_isolation_of_its_own(assembly):
    config = assembly["gpu"].properties("SageMaker::EndpointConfig")
    assert not config.keys() & {"ExecutionRoleArn", "EnableNetworkIsolation", "VpcConfig"}


@pytest.mark.parametrize(
    ("edit", "in_place"),
    [
        ({"instances": {"min": 0, "max": 9}, "env": {"A": 1}, "schedule": OFFICE_HOURS}, True),
        ({"instances": 1}, False),
        ({"mode": "async"}, False),
        ({"instance_type": "ml.m5.2xlarge"}, False),
        ({"fallback_types": ["ml.m5.2xlarge"]}, False),
        ({"in_vpc": True}, False),
        ({"network_isolation": True}, False),
    ],
)
def test_what_a_component_cannot_take_is_never_tried_on_its_endpoint(tmp_path, edit, in_place):
    services = {"old": endpoint(instances=ZERO), "new": endpoint(instances=ZERO) | edit}
    environment = environment_in(tmp_path, services=services, vpc=VPC)
    old, new = (endpoint_id(environment, each) for each in environment.services.values())
    assert (old == new) == in_place


def test_a_schedule_is_in_sagemakers_cron_on_the_target(private):
    stack = private["timed"]
    actions = stack.properties("ApplicationAutoScaling::ScalableTarget")["ScheduledActions"]
    assert [
        (a["Schedule"], a["Timezone"], *a["ScalableTargetAction"].values()) for a in actions
    ] == [
        ("cron(0 8 ? * MON-FRI *)", "Europe/Paris", 2, 2),
        ("cron(0 20 * * ? *)", "Europe/Paris", 0, 0),
    ]
    assert policies(stack) == {}


def test_removing_a_schedule_makes_a_new_config_and_so_cannot_strand_the_count(assembly, private):
    stacks = (private["timed"], assembly["queue"], assembly["cpu"])
    assert len({variant(stack)["InitialVariantWeight"] for stack in stacks}) == 3


def test_pools_take_the_place_of_the_type_in_order(private):
    pooled = variant(private["timed"])
    assert "InstanceType" not in pooled
    assert pooled["InstancePools"] == [
        {"InstanceType": "ml.m5.xlarge", "Priority": 1},
        {"InstanceType": "ml.m5d.xlarge", "Priority": 2},
    ]
    assert 300 <= pooled["VariantInstanceProvisionTimeoutInSeconds"] <= 3600
    # The fallback has a local disk.
    assert "KmsKeyId" not in private["timed"].properties("SageMaker::EndpointConfig")


def test_a_component_takes_all_the_gpus_of_whichever_type_it_gets(assembly):
    component = assembly["pooled"].properties("SageMaker::InferenceComponent")
    assert "Specification" not in component
    gpus = {
        each["InstanceType"]: each["ComputeResourceRequirements"][
            "NumberOfAcceleratorDevicesRequired"
        ]
        for each in component["Specifications"]
    }
    assert gpus == {"ml.g5.xlarge": 1, "ml.g6.12xlarge": 4}


def test_no_instance_starts_before_the_weights_are_staged(assembly):
    model_id, model = one(assembly["pooled"], "SageMaker::Model")
    assert model_id in one(assembly["pooled"], "SageMaker::Endpoint")[1]["DependsOn"]
    source = model["Properties"]["PrimaryContainer"]["ModelDataSource"]["S3DataSource"]
    assert "weights/endpoints/pooled/" in text(source["S3Uri"])


@pytest.mark.parametrize("name", ["sleepy", "pooled"])
def test_a_rehearsal_reads_the_first_type_and_the_components_deadline(assembly, name):
    read, service = assembly.service(name), assembly.environment.services[name]
    assert (read.instance_type, read.health_deadline) == ("ml.g5.xlarge", service.startup_timeout)
    assert read.container.package.is_file()

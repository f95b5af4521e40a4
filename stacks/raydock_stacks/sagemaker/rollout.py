"""How an update moves traffic to its new fleet, and when it moves it back."""

from collections.abc import Sequence

from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk.aws_sagemaker import CfnEndpoint

from raydock.environment import SageMakerService

# Long enough for two bad minutes to reach CloudWatch and set off an alarm.
BAKING_SECONDS = 300
PROVISIONING_SECONDS = 1800


def deployment_config(
    service: SageMakerService, alarms: Sequence[cloudwatch.IAlarm]
) -> CfnEndpoint.DeploymentConfigProperty:
    # A canary may be half of the fleet at most.
    fleet = service.fewest_instances if service.keep_instance_count else service.instances.min
    canary = (
        CfnEndpoint.CapacitySizeProperty(type="INSTANCE_COUNT", value=1) if fleet >= 2 else None
    )
    # The whole update may take twice what it should.
    step = PROVISIONING_SECONDS + service.download_timeout + service.startup_timeout
    return CfnEndpoint.DeploymentConfigProperty(
        blue_green_update_policy=CfnEndpoint.BlueGreenUpdatePolicyProperty(
            traffic_routing_configuration=CfnEndpoint.TrafficRoutingConfigProperty(
                type="CANARY" if canary else "ALL_AT_ONCE",
                canary_size=canary,
                wait_interval_in_seconds=BAKING_SECONDS,
            ),
            maximum_execution_timeout_in_seconds=2 * (step + BAKING_SECONDS),
        ),
        auto_rollback_configuration=CfnEndpoint.AutoRollbackConfigProperty(
            alarms=[CfnEndpoint.AlarmProperty(alarm_name=alarm.alarm_name) for alarm in alarms]
        ),
    )

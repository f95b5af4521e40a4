"""An endpoint's instance count, which follows the requests in flight or in the queue."""

from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk.aws_applicationautoscaling import CfnScalableTarget, CfnScalingPolicy
from constructs import Construct

from raydock.environment import SageMakerService
from raydock_stacks.sagemaker.metrics import NAMESPACE, VARIANT

SCALE_OUT_COOLDOWN = 120
# An instance takes minutes to come back, so a short quiet spell does not stop it.
SCALE_IN_COOLDOWN = 600


class EndpointScaling(Construct):
    def __init__(
        self, scope: Construct, id: str, *, name: str, service: SageMakerService, target: float
    ) -> None:
        super().__init__(scope, id)
        self._name = name
        self._target = CfnScalableTarget(
            self,
            "Target",
            service_namespace="sagemaker",
            scalable_dimension="sagemaker:variant:DesiredInstanceCount",
            resource_id=f"endpoint/{name}/variant/{VARIANT}",
            min_capacity=service.instances.min,
            max_capacity=service.instances.max,
        )
        self._track(service, target)
        if service.instances.min == 0:
            self._wake()

    def _track(self, service: SageMakerService, target: float) -> None:
        in_flight = CfnScalingPolicy.PredefinedMetricSpecificationProperty(
            predefined_metric_type="SageMakerVariantConcurrentRequestsPerModelHighResolution"
        )
        queued = CfnScalingPolicy.CustomizedMetricSpecificationProperty(
            namespace=NAMESPACE,
            metric_name="ApproximateBacklogSizePerInstance",
            dimensions=[
                CfnScalingPolicy.MetricDimensionProperty(name="EndpointName", value=self._name)
            ],
            statistic="Average",
        )
        CfnScalingPolicy(
            self,
            "Tracking",
            policy_name=f"{self._name}-{service.mode}",
            policy_type="TargetTrackingScaling",
            scaling_target_id=self._target.ref,
            target_tracking_scaling_policy_configuration=(
                CfnScalingPolicy.TargetTrackingScalingPolicyConfigurationProperty(
                    target_value=target,
                    predefined_metric_specification=in_flight if service.mode != "async" else None,
                    customized_metric_specification=queued if service.mode == "async" else None,
                    scale_out_cooldown=SCALE_OUT_COOLDOWN,
                    scale_in_cooldown=SCALE_IN_COOLDOWN,
                )
            ),
        )

    def _wake(self) -> None:
        """Tracking alone would leave a lone request waiting until the queue passed the target."""
        one_more = CfnScalingPolicy.StepAdjustmentProperty(
            metric_interval_lower_bound=0, scaling_adjustment=1
        )
        policy = CfnScalingPolicy(
            self,
            "Waking",
            policy_name=f"{self._name}-wake",
            policy_type="StepScaling",
            scaling_target_id=self._target.ref,
            step_scaling_policy_configuration=CfnScalingPolicy.StepScalingPolicyConfigurationProperty(
                adjustment_type="ChangeInCapacity",
                metric_aggregation_type="Average",
                cooldown=SCALE_IN_COOLDOWN,
                step_adjustments=[one_more],
            ),
        )
        cloudwatch.CfnAlarm(
            self,
            "Unserved",
            alarm_description=f"{self._name}: a call is queued, and no instance is running",
            namespace=NAMESPACE,
            metric_name="HasBacklogWithoutCapacity",
            dimensions=[
                cloudwatch.CfnAlarm.DimensionProperty(name="EndpointName", value=self._name)
            ],
            statistic="Maximum",
            period=60,
            evaluation_periods=1,
            threshold=1,
            comparison_operator="GreaterThanOrEqualToThreshold",
            treat_missing_data="notBreaching",
            alarm_actions=[policy.ref],
        )

"""Scales hosts on the requests that each has under way. A rate says little of long answers."""

from aws_cdk import Duration
from aws_cdk import aws_autoscaling as autoscaling
from aws_cdk import aws_logs as logs
from constructs import Construct

from raydock_runtime import contract
from raydock_stacks.workload.service import Workload


class LoadScaling(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        group: autoscaling.AutoScalingGroup,
        workload: Workload,
        target: float,
    ) -> None:
        super().__init__(scope, id)
        # A load balancer has no such metric, and times a stream only to its first byte.
        field = f"$.{contract.LOAD_FIELD}"
        load = logs.MetricFilter(
            self,
            "Filter",
            log_group=workload.log_group,
            filter_pattern=logs.FilterPattern.number_value(field, ">=", 0),
            metric_namespace=f"Raydock/{workload.name}",
            metric_name="RequestsPerHost",
            metric_value=field,
        )
        load.node.add_dependency(workload.logs)
        self.metric = load.metric(statistic="Average", period=Duration.minutes(1))
        group.scale_to_track_metric("Load", metric=self.metric, target_value=target)

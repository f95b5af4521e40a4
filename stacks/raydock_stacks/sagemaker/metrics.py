"""An endpoint's alarms and dashboard."""

from functools import partial

from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_sns as sns
from constructs import Construct

from raydock import catalog
from raydock.environment import SageMakerService
from raydock_stacks.workload.monitoring import Monitoring, metric
from raydock_stacks.workload.service import Workload

# Blue/green updates and scaling both find the variant by name, so it never changes.
VARIANT = "AllTraffic"
NAMESPACE = "AWS/SageMaker"
ERROR_RATE = 0.05
LATENCY_SECONDS = {"realtime": 30, "async": 3000}


class EndpointMonitoring(Monitoring):
    """The alarms watch one config's fleet, and are replaced with it. An alarm that the old fleet
    had set off would otherwise roll back the update that fixes it."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        workload: Workload,
        service: SageMakerService,
        config_name: str,
        topic: sns.ITopic | None,
    ) -> None:
        super().__init__(scope, id, workload=workload, topic=topic)
        # By its literal name: the endpoint depends on these alarms.
        fleet = {
            "EndpointName": workload.name,
            "VariantName": VARIANT,
            "EndpointConfigName": config_name,
        }
        self.alarm(
            "Errors",
            metric(NAMESPACE, "Invocation5XXErrors", "Average", **fleet),
            above=ERROR_RATE,
            meaning=f"more than {ERROR_RATE:.0%} of calls fail with a 5xx",
            name=f"{workload.name}-errors-{config_name}",
        )
        seconds = service.latency_alarm or LATENCY_SECONDS[service.mode]
        self.alarm(
            "Latency",
            metric(NAMESPACE, "ModelLatency", "Average", **fleet),
            above=seconds * 1_000_000,
            meaning=f"calls take more than {seconds:g} s on average",
            name=f"{workload.name}-latency-{config_name}",
        )
        self.dashboard_name = self.dashboard(_graphs(workload.name, service))


def _graphs(name: str, service: SageMakerService) -> dict[str, list[cloudwatch.Metric]]:
    of_variant = partial(metric, EndpointName=name, VariantName=VARIANT)
    used = ["CPUUtilization", "MemoryUtilization"]
    if catalog.instance(service.instance_type).gpus:
        used += ["GPUUtilization", "GPUMemoryUtilization"]
    load = (
        {
            "Queued calls": [
                metric(NAMESPACE, "ApproximateBacklogSize", "Maximum", EndpointName=name)
            ]
        }
        if service.mode == "async"
        else {"Calls": [of_variant(NAMESPACE, "Invocations", "Sum")]}
    )
    return load | {
        "Errors": [of_variant(NAMESPACE, f"Invocation{n}XXErrors", "Sum") for n in (4, 5)],
        "Latency, microseconds": [
            of_variant(NAMESPACE, "ModelLatency", statistic) for statistic in ("Average", "Maximum")
        ],
        "Use, %": [of_variant("/aws/sagemaker/Endpoints", each, "Average") for each in used],
    }

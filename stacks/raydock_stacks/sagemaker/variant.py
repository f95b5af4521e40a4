"""The instances of an endpoint's config."""

from typing import Any

from aws_cdk.aws_sagemaker import CfnEndpointConfig

from raydock.environment import SageMakerService
from raydock_stacks.sagemaker.metrics import VARIANT
from raydock_stacks.sagemaker.rollout import PROVISIONING_SECONDS


def production_variant(
    service: SageMakerService, model: str, ami: str | None
) -> CfnEndpointConfig.ProductionVariantProperty:
    config = CfnEndpointConfig
    routing = config.RoutingConfigProperty(routing_strategy="LEAST_OUTSTANDING_REQUESTS")
    return config.ProductionVariantProperty(
        variant_name=VARIANT,
        initial_instance_count=max(service.instances.min, 1),
        routing_config=None if service.mode == "async" else routing,
        inference_ami_version=ami,
        volume_size_in_gb=service.room().endpoint_volume_gb,
        **_types(service),
        **(_for_component(service) if service.uses_component else _for_model(service, model)),
    )


def _types(service: SageMakerService) -> dict[str, Any]:
    """Pools take the place of a type. SageMaker refuses both, though no validator does."""
    if not service.fallback_types:
        return {"instance_type": service.instance_type}
    pools = [
        CfnEndpointConfig.InstancePoolProperty(instance_type=name, priority=priority)
        for priority, name in enumerate(service.instance_types, 1)
    ]
    return {
        "instance_pools": pools,
        "variant_instance_provision_timeout_in_seconds": PROVISIONING_SECONDS,
    }


def _for_model(service: SageMakerService, model: str) -> dict[str, Any]:
    return {
        "model_name": model,
        # A lone variant gets all the traffic at any weight. Removing scaling or a schedule leaves
        # the count where it is, even at zero, so this makes that edit a new config and fleet.
        "initial_variant_weight": 1 + service.scales + 2 * bool(service.schedule),
        "container_startup_health_check_timeout_in_seconds": service.startup_timeout,
        "model_data_download_timeout_in_seconds": service.download_timeout,
    }


def _for_component(service: SageMakerService) -> dict[str, Any]:
    # An update starts a new copy before it stops an old one, and each takes a whole instance.
    instances = CfnEndpointConfig.ManagedInstanceScalingProperty(
        status="ENABLED", min_instance_count=0, max_instance_count=service.most_instances + 1
    )
    return {"managed_instance_scaling": instances}

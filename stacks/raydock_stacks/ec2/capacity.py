"""A group's sizes over the day, and the types and the market that its hosts come from."""

from collections import Counter

from aws_cdk import aws_autoscaling as autoscaling
from aws_cdk import aws_ec2 as ec2
from constructs import Construct

from raydock.environment import Ec2Service, Instances


def group_maximum(service: Ec2Service, size: Instances) -> int:
    # CloudFormation refuses an update unless the maximum is above the hosts that it must keep.
    if size.max == 0:
        return kept_in_service(service) + 1
    # One spare lets an update start a new host before it stops an old one. Scaling would use it.
    return size.max if service.scales else size.max + 1


def kept_in_service(service: Ec2Service) -> int:
    """The hosts that an update keeps running, at whichever time of day it comes."""
    running = [size for size in service.sizes if size.max]
    return min(min(size.min, group_maximum(service, size) - 1) for size in running)


def add_schedule(
    scope: Construct, service: Ec2Service, group: autoscaling.IAutoScalingGroup
) -> None:
    seen = Counter[str]()
    for change in service.schedule:
        cron, size = change.when, change.instances
        # EC2 refuses two actions at one time, even an old one and its replacement. Named by its
        # time of day, an entry that is edited or moved in the list is updated in place.
        time = f"{cron.hours[0]:02}{cron.minute:02}"
        seen[time] += 1
        autoscaling.CfnScheduledAction(
            scope,
            f"At{time}N{seen[time]}",
            auto_scaling_group_name=group.auto_scaling_group_name,
            recurrence=cron.for_ec2,
            time_zone=change.timezone,
            min_size=size.min,
            max_size=group_maximum(service, size),
            desired_capacity=None if size.scales else size.min,
        )


def mixed_instances(
    service: Ec2Service, template: ec2.ILaunchTemplate
) -> autoscaling.MixedInstancesPolicy | None:
    if not (service.spot or service.fallback_types):
        return None
    if service.spot:
        market = autoscaling.InstancesDistribution(
            on_demand_base_capacity=0,
            on_demand_percentage_above_base_capacity=0,
            spot_allocation_strategy=autoscaling.SpotAllocationStrategy.PRICE_CAPACITY_OPTIMIZED,
        )
    else:
        market = autoscaling.InstancesDistribution(
            on_demand_allocation_strategy=autoscaling.OnDemandAllocationStrategy.PRIORITIZED
        )
    return autoscaling.MixedInstancesPolicy(
        launch_template=template,
        instances_distribution=market,
        # By name, since choosing by attributes refuses an AMI that is resolved at launch.
        launch_template_overrides=[
            autoscaling.LaunchTemplateOverrides(instance_type=ec2.InstanceType(name))
            for name in service.instance_types
        ],
    )

"""A queue, and the instances that AWS Batch starts for it and stops again."""

from math import ceil

from aws_cdk import Duration
from aws_cdk import aws_batch as batch
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_kms as kms
from constructs import Construct

from raydock import catalog
from raydock.environment import Environment, Job
from raydock.environment.jobs import DISK_THROUGHPUT
from raydock_stacks.findings import accept
from raydock_stacks.shared.network import NetworkPlacement
from raydock_stacks.workload.encryption import environment_key, grant_key
from raydock_stacks.workload.roles import given_role

_AGENT_POLICY = (
    "arn:<AWS::Partition>:iam::aws:policy/service-role/AmazonEC2ContainerServiceforEC2Role"
)
_Reason = batch.JobStateTimeLimitActionsReason
_LONGEST_UPDATE_MINUTES = 7200
# A run that cannot start would otherwise wait forever, and block those behind it.
_LONGEST_WAITS = {
    _Reason.JOB_RESOURCE_REQUIREMENT: Duration.minutes(10),
    _Reason.COMPUTE_ENVIRONMENT_MAX_RESOURCE: Duration.minutes(10),
    _Reason.INSUFFICIENT_INSTANCE_CAPACITY: Duration.hours(12),
}


class JobQueue(Construct):
    """Nothing here is named, since a change of tags replaces it and a name would collide."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        environment: Environment,
        job: Job,
        placement: NetworkPlacement,
    ) -> None:
        super().__init__(scope, id)
        instance = catalog.instance(job.instance_type)
        group = ec2.SecurityGroup(self, "Nodes", vpc=placement.vpc)
        if job.nodes > 1:
            group.add_ingress_rule(group, ec2.Port.all_tcp(), "Ray, between the nodes")

        template = self._launch_template(job.disk_gb, environment_key(self, environment))
        images = batch.EcsMachineImageType
        image_type = images.ECS_AL2023_NVIDIA if instance.gpus else images.ECS_AL2023
        compute = batch.ManagedEc2EcsComputeEnvironment(
            self,
            "Compute",
            vpc=placement.vpc,
            vpc_subnets=placement.subnets,
            security_groups=[group],
            instance_types=[ec2.InstanceType(job.instance_type)],
            use_optimal_instance_classes=False,
            images=[batch.EcsMachineImage(image_type=image_type)],
            launch_template=template,
            instance_role=given_role(self, "InstanceRole", job.instance_role),
            spot=job.uses_spot,
            minv_cpus=0,
            maxv_cpus=instance.cpus * job.nodes * job.parallel_runs,
            # A change of the hosts would otherwise end a running job after 30 minutes.
            terminate_on_update=False,
            update_timeout=Duration.minutes(
                min(_LONGEST_UPDATE_MINUTES, ceil(job.timeout_hours * 60))
            ),
        )
        # Docker writes the container's log under this role.
        assert compute.instance_role is not None
        grant_key(compute.instance_role, environment)
        accept(compute, f"IAM4[Policy::{_AGENT_POLICY}]", "AWS keeps it current with its agent.")
        # Without a version, Batch keeps the template's first one whatever is deployed later.
        resource = compute.node.default_child
        assert isinstance(resource, batch.CfnComputeEnvironment)
        resource.add_property_override(
            "ComputeResources.LaunchTemplate.Version", template.latest_version_number
        )

        self.arn = batch.JobQueue(
            self,
            "Queue",
            compute_environments=[
                batch.OrderedComputeEnvironment(compute_environment=compute, order=1)
            ],
            job_state_time_limit_actions=[
                batch.JobStateTimeLimitAction(reason=reason, max_time=time)
                for reason, time in _LONGEST_WAITS.items()
            ],
        ).job_queue_arn

    def _launch_template(self, disk_gb: int, key: kms.IKey | None) -> ec2.LaunchTemplate:
        disk = ec2.BlockDeviceVolume.ebs(
            disk_gb,
            encrypted=True,
            kms_key=key,
            volume_type=ec2.EbsDeviceVolumeType.GP3,
            throughput=DISK_THROUGHPUT,
        )
        return ec2.LaunchTemplate(
            self,
            "LaunchTemplate",
            block_devices=[ec2.BlockDevice(device_name="/dev/xvda", volume=disk)],
            http_tokens=ec2.LaunchTemplateHttpTokens.REQUIRED,
        )

"""What AWS Batch runs for a job: a container that has a whole instance, on each node."""

from typing import Any

from aws_cdk import Duration, Size
from aws_cdk import aws_batch as batch
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from constructs import Construct

from raydock import catalog
from raydock.environment import Environment, Job
from raydock_stacks.workload.container import UploadedContainer
from raydock_stacks.workload.image import ContainerImage
from raydock_stacks.workload.roles import workload_role

TASKS = "ecs-tasks.amazonaws.com"
# The kernel and the ECS agent take the rest, and a job that asks for it is never placed.
_MEMORY_SHARE = 0.88
_OPEN_FILES = 65536


class JobDefinition(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        environment: Environment,
        job: Job,
        role: iam.IRole,
        log_group: logs.ILogGroup,
        container: UploadedContainer,
    ) -> None:
        super().__init__(scope, id)
        instance = catalog.instance(job.instance_type)
        memory_mib = int(instance.memory_bytes * _MEMORY_SHARE) // catalog.MIB
        on_ecs = batch.EcsEc2ContainerDefinition(
            self,
            "Container",
            image=_ecs_image(container.image),
            cpu=instance.cpus,
            gpu=instance.gpus or None,
            memory=Size.mebibytes(memory_mib),
            environment=container.variables,
            job_role=role,
            execution_role=(
                role if job.role else workload_role(self, "AgentRole", environment, principal=TASKS)
            ),
            logging=ecs.LogDriver.aws_logs(stream_prefix="job", log_group=log_group),
            # Ray's object store and NCCL both live in /dev/shm, which Docker makes 64 MB.
            linux_parameters=batch.LinuxParameters(
                self,
                "Linux",
                init_process_enabled=True,
                shared_memory_size=Size.mebibytes(memory_mib // 2),
            ),
            ulimits=[
                batch.Ulimit(
                    name=batch.UlimitName.NOFILE, soft_limit=_OPEN_FILES, hard_limit=_OPEN_FILES
                )
            ],
        )
        settings: dict[str, Any] = {
            "propagate_tags": True,
            "timeout": Duration.seconds(round(job.timeout_hours * 3600)),
            "retry_attempts": job.attempts,
            "retry_strategies": _retry_rules(),
        }
        definition: batch.IJobDefinition
        if job.nodes == 1:
            definition = batch.EcsJobDefinition(self, "OneNode", container=on_ecs, **settings)
        else:
            nodes = batch.MultiNodeContainer(container=on_ecs, start_node=0, end_node=job.nodes - 1)
            definition = batch.MultiNodeJobDefinition(
                self,
                "Nodes",
                containers=[nodes],
                main_node=0,
                instance_type=ec2.InstanceType(job.instance_type),
                **settings,
            )
        self.arn = definition.job_definition_arn


def _ecs_image(image: ContainerImage) -> ecs.ContainerImage:
    if image.asset:
        return ecs.ContainerImage.from_docker_image_asset(image.asset)
    reference = image.uri.partition("/")[2]
    version = reference.partition("@")[2] or reference.partition(":")[2]
    return ecs.ContainerImage.from_ecr_repository(image.repository, version or None)


def _retry_rules() -> list[batch.RetryStrategy]:
    """Batch takes five rules, and retries what none matches. A bad prompt fails every time."""
    machine_faults = [
        batch.Reason.SPOT_INSTANCE_RECLAIMED,
        batch.Reason.custom(on_status_reason="Task failed to start*"),
        # CannotPullContainerError, CannotStartContainerError, CannotInspectContainerError, ...
        batch.Reason.custom(on_reason="Cannot*"),
        batch.Reason.custom(on_reason="DockerTimeoutError*"),
    ]
    return [
        *(batch.RetryStrategy.of(batch.Action.RETRY, reason) for reason in machine_faults),
        # Every attempt has a status reason, but a container that exits by itself has no reason.
        batch.RetryStrategy.of(batch.Action.EXIT, batch.Reason.custom(on_status_reason="*")),
    ]

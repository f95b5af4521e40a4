"""The environment file: one YAML file per environment, which says where each package goes."""

from raydock.environment.instances import Instances
from raydock.environment.jobs import Job
from raydock.environment.model import Environment, EnvironmentFile, Vpc
from raydock.environment.services import Ec2Service, SageMakerService, Service

__all__ = [
    "Ec2Service",
    "Environment",
    "EnvironmentFile",
    "Instances",
    "Job",
    "SageMakerService",
    "Service",
    "Vpc",
]

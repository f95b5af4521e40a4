"""A service's instance types: whether each exists, and whether they can share one setup."""

from collections.abc import Iterator

from raydock import catalog
from raydock.checks.problems import Key, Problem
from raydock.environment import SageMakerService, Service
from raydock_runtime.codes import Code
from raydock_runtime.findings import RaydockError

MOST_INSTANCE_POOLS = 5


def keyed_types(service: Service) -> list[tuple[Key, str]]:
    """Each type, with the keys that lead to it."""
    others = [(("fallback_types", i), name) for i, name in enumerate(service.fallback_types)]
    return [(("instance_type",), service.instance_type), *others]


def unknown_types(service: Service) -> Iterator[Problem]:
    prefix = catalog.SAGEMAKER_PREFIX if isinstance(service, SageMakerService) else ""
    for key, name in keyed_types(service):
        spelt = prefix + name.removeprefix(catalog.SAGEMAKER_PREFIX)
        try:
            catalog.instance(spelt)
        except RaydockError as error:
            yield Problem.of(error.findings[0], Code.UNKNOWN_INSTANCE_TYPE, *key)
            continue
        if spelt != name:
            message = f"{name} is not how `target: {service.target}` names a type"
            yield Problem(Code.UNKNOWN_INSTANCE_TYPE, key, message, f"Use {spelt}.")


def unlike_types(service: Service) -> Iterator[Problem]:
    """For types that exist."""
    first, endpoint = catalog.instance(service.instance_type), isinstance(service, SageMakerService)
    if endpoint and len(service.instance_types) > MOST_INSTANCE_POOLS:
        message = f"SageMaker takes {MOST_INSTANCE_POOLS - 1} fallback types"
        yield Problem(Code.INVALID_VALUE, ("fallback_types",), message, "Remove the last ones.")
    for key, name in keyed_types(service):
        other = catalog.instance(name)
        pair = f"only one of {first.name} and {name} has"
        if bool(other.gpus) != bool(first.gpus):
            message = f"{pair} a GPU, and they would share an image and an AMI"
            yield Problem(Code.UNLIKE_TYPES, key, message, "List GPU types only, or none.")
        elif endpoint and service.weights and other.local_disk != first.local_disk:
            message = f"{pair} a local disk, and they would share one volume size for the weights"
            yield Problem(Code.UNLIKE_TYPES, key, message, "List types with one only, or none.")

"""What a service gets because its package runs vLLM: the LLM image, and scaling on its load."""

from functools import cache
from pathlib import Path

from raydock import catalog
from raydock.bundle import package_folder
from raydock.environment import Ec2Service, Environment
from raydock_runtime.findings import RaydockError
from raydock_runtime.llm.service import LlmSpec
from raydock_runtime.package import Package, read_package

# An engine answers this many at once with little loss of speed for each.
REQUESTS_PER_REPLICA = 16
# Scaling starts before the engine's own limit is reached.
_HEADROOM = 0.75


def llm_package(environment: Environment, name: str) -> Package | None:
    """The service's package, if it runs on the LLM image. The checks report what is unreadable."""
    service = environment.services[name]
    if service.image or service.package_is_remote or service.cpu_only:
        return None
    on_host = isinstance(service, Ec2Service)
    apps = (service.app, None) if on_host else (None, service.app)
    try:
        if not all(catalog.instance(each).gpus for each in service.instance_types):
            return None
        path = environment.package_path(service)
        version = path.stat().st_ctime_ns
        package = _read(path, *apps) if path.is_dir() else _read_archive(path, version, *apps)
    except (RaydockError, OSError):
        return None
    return package if package.needs_vllm else None


def target_concurrency(environment: Environment, name: str) -> float | None:
    """The requests on each instance that scaling aims for. None where hosts follow their rate."""
    service = environment.services[name]
    chosen = service.model_fields_set & {"target_concurrency", "target_requests_per_minute"}
    if chosen or (package := llm_package(environment, name)) is None:
        return service.target_concurrency
    gpus, total = min(catalog.instance(each).gpus for each in service.instance_types), 0.0
    for model in (declared.settings for declared in package.models):
        limit = model.engine_kwargs.get("max_num_seqs")
        each = _HEADROOM * limit if type(limit) is int and limit > 0 else REQUESTS_PER_REPLICA
        replicas = max(1, gpus // model.gpus) if isinstance(model, LlmSpec) else 1
        total += replicas * min(each, REQUESTS_PER_REPLICA)
    return total or REQUESTS_PER_REPLICA


def _read(path: Path, target: str | None, fallback_app: str | None) -> Package:
    with package_folder(path, skim=True) as folder:
        return read_package(folder, target=target, fallback_app=fallback_app)


@cache
def _read_archive(path: Path, _version: int, *apps: str | None) -> Package:
    """Unpacking is slow, and one synthesis asks several times."""
    return _read(path, *apps)

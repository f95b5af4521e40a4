"""What a service's entry must give to a package that runs vLLM, apart from GPU memory."""

from collections.abc import Iterator, Sequence

from raydock.checks.llm.site import known_types
from raydock.checks.problems import Problem
from raydock.environment import Service
from raydock.s3_uri import is_under
from raydock_runtime.codes import Code
from raydock_runtime.llm.declared import DeclaredModel
from raydock_runtime.llm.service import LlmSpec


def placement_problems(service: Service, models: Sequence[DeclaredModel]) -> Iterator[Problem]:
    own = [model.settings for model in models if isinstance(model.settings, LlmSpec)]
    if service.cpu_only and not service.image:
        # Beside a config, the requirements may bring a CPU build.
        yield Problem(
            Code.TOO_FEW_GPUS,
            ("cpu_only",),
            "the image for a CPU has no vLLM",
            "Remove cpu_only, and use a type with a GPU.",
            "error" if own else "warning",
        )
    for model in own:
        yield from _llm_file_problems(service, model)


def _llm_file_problems(service: Service, model: LlmSpec) -> Iterator[Problem]:
    for instance in known_types(service.instance_types):
        if model.gpus < instance.gpus and (idle := instance.gpus % model.gpus):
            message = f"replicas of {model.gpus} GPUs leave {idle} of {instance.name}'s unused"
            remedy = f"Use a parallelism that divides {instance.gpus}."
            yield Problem(Code.UNUSED_GPU, ("instance_type",), message, remedy, "warning")
    for uri in (model.model, model.lora):
        if uri and uri.startswith("s3://") and not is_under(uri, service.read):
            message = f"the service's role may not read {uri}"
            yield Problem(Code.NO_READ_ACCESS, ("read",), message, "List it under `read`.")

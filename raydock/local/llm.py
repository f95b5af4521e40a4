"""Whether a package that needs vLLM can run here. Asked before any build or download."""

import os
from dataclasses import dataclass
from pathlib import Path

from raydock.build.container import Container
from raydock.bundle import package_folder
from raydock_runtime import contract
from raydock_runtime.findings import Finding
from raydock_runtime.host.machine import count_gpus
from raydock_runtime.llm.machine import TRY_ON_A_CPU, why_vllm_cannot_run
from raydock_runtime.llm.service import LlmSpec
from raydock_runtime.package import read_package
from raydock_runtime.serving.settings import read_settings


@dataclass(frozen=True)
class LocalLlm:
    # The GPUs that one replica of each model takes.
    gpus: int
    # Whether a small model takes the place of llm.yaml's, whose weights are then not needed.
    replaced: bool
    # Whether its requirements may install vLLM, which only trying can tell.
    installs: bool
    cpu_only: bool

    def obstacle(self, *, docker: bool) -> Finding | None:
        gpus = 0 if self.cpu_only else count_gpus()
        if gpus < self.gpus and gpus:
            message = f"the model takes {self.gpus} GPUs, and this machine has {gpus}"
            remedy = f"Put a small model in its place with {contract.LLM_MODEL}."
            return Finding("error", message, remedy)
        if docker:
            message = "the LLM image needs a GPU, and none is in use here"
            return None if gpus else Finding("error", message, f"Drop --docker. {TRY_ON_A_CPU}")
        return None if self.installs else why_vllm_cannot_run(gpus)


def local_llm(container: Container) -> LocalLlm | None:
    """None for a package that does not need vLLM."""
    variables = {**os.environ, **container.variables}
    settings = read_settings(container.arguments, variables)
    with package_folder(Path(container.package), skim=True) as folder:
        package = read_package(folder, target=settings.target, fallback_app=settings.fallback_app)
    if not package.needs_vllm or any(finding.is_fatal for finding in package.findings):
        return None
    models = [model.settings for model in package.models]
    own = any(isinstance(model, LlmSpec) for model in models)
    replaced = own and bool(variables.get(contract.LLM_MODEL))
    gpus = 1 if replaced else sum(model.gpus for model in models) or 1
    return LocalLlm(gpus, replaced, package.requirements is not None, settings.cpu_only)

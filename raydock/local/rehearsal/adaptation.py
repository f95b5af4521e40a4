"""How a service's container must differ to run on this machine, and what that leaves untried."""

import secrets
from collections.abc import Mapping
from dataclasses import replace

from raydock.build.container import Container
from raydock.catalog import Instance
from raydock_runtime import contract


def adapt(
    container: Container, instance: Instance, gpus_here: int, shell: Mapping[str, str]
) -> tuple[Container, list[str]]:
    variables = {contract.NUM_CPUS: str(instance.cpus), **container.variables}
    untried = []

    if instance.gpus > gpus_here and contract.CPU_ONLY not in variables:
        variables[contract.CPU_ONLY] = "1"
        untried.append(
            f"the GPU: {instance.name} has {instance.gpus} and this machine has "
            f"{gpus_here or 'none'}, so it runs on the CPU"
        )
    # A model that finds a GPU here, and will find none there, would pass for the wrong reason.
    if gpus_here and (not instance.gpus or contract.CPU_ONLY in variables):
        variables["CUDA_VISIBLE_DEVICES"] = ""

    if secret := variables.pop(contract.API_KEYS_SECRET, None):
        variables[contract.API_KEYS] = secrets.token_hex(32)
        untried.append(f"the secret {secret}: an API key made for this rehearsal stands in")

    for key in [key for key in variables if key.startswith(contract.SECRET_PREFIX)]:
        name, secret = key.removeprefix(contract.SECRET_PREFIX), variables.pop(key)
        if name in shell:
            variables[name] = shell[name]
        instead = "comes from your shell" if name in shell else "is unset; export it to give one"
        untried.append(f"the secret {secret}: {name} {instead}")

    if variables.pop(contract.CODEARTIFACT_ARN, None):
        # On a public index, a private package's name may be a stranger's.
        variables |= {"UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
        untried.append("CodeArtifact: what comes from there must already be installed here")
    return replace(container, variables=variables), untried

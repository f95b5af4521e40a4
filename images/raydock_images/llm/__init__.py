"""The image that batch jobs run. vLLM needs CUDA 13, which the serving images cannot have."""

import os
from pathlib import Path

from raydock_images.context import ImageBuild, stage_context
from raydock_runtime import __version__

DEFINITION = Path(__file__).with_name("image")


def llm_build(cache: Path) -> ImageBuild:
    names = ("INSTALLER_BASE", "LLM_BASE")
    bases = {name: base for name in names if (base := os.environ.get(f"RAYDOCK_{name}"))}
    arguments = {"VERSION": __version__, **bases}
    return ImageBuild(stage_context(DEFINITION, cache), build_args=arguments)

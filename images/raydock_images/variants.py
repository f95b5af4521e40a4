"""The four serving images: their names, their contents and how each is built."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name

from raydock_images.context import ImageBuild, stage_context
from raydock_runtime import __version__

DEFINITION = Path(__file__).with_name("serving")
CUDA_MAJOR = 12

# Each FROM is a build argument, which RAYDOCK_<argument> replaces with a mirror or a stand-in.
_BASE_ARGUMENTS = ("INSTALLER_BASE", "CPU_BASE", "CUDA_BASE")

VariantTag = Literal[
    "serve-ml-cpu", "serve-ml-cuda", "serve-ml-sagemaker-cpu", "serve-ml-sagemaker-cuda"
]


@dataclass(frozen=True)
class Variant:
    cuda: bool
    sagemaker: bool

    @property
    def device(self) -> str:
        return "cuda" if self.cuda else "cpu"

    @property
    def tag(self) -> str:
        return f"serve-ml-sagemaker-{self.device}" if self.sagemaker else f"serve-ml-{self.device}"


VARIANTS = {
    variant.tag: variant
    for variant in (Variant(cuda, mode) for mode in (False, True) for cuda in (False, True))
}


def serving_build(variant: Variant, cache: Path, baked: Mapping[str, Path] = {}) -> ImageBuild:
    """The build of `variant`, staged under `cache`.

    `baked` holds a package's code/requirements.txt and the files that it names, each under its
    path in the package. They are installed on top of the shared image.
    """
    arguments = {
        "DEVICE": variant.device,
        "CONTENTS": "baked" if baked else "shared",
        "VERSION": __version__,
        **{name: base for name in _BASE_ARGUMENTS if (base := os.environ.get(f"RAYDOCK_{name}"))},
    }
    extra = {f"package/{name}": path for name, path in baked.items()}
    target = "sagemaker" if variant.sagemaker else "default"
    return ImageBuild(stage_context(DEFINITION, cache, extra), target=target, build_args=arguments)


def pinned_versions() -> dict[str, str]:
    """The version of each Python library in the images, by its normalised name."""
    # The CUDA lock has every library as a wheel, at the version that the CPU image holds.
    lock = (DEFINITION / "cuda" / "wheels.txt").read_text()
    pins = re.findall(r"^([\w.-]+)==(\S+)", lock, re.MULTILINE)
    return {canonicalize_name(name): version for name, version in pins}

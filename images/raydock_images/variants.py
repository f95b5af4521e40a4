"""The four serving images: their names, and how each is built."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from raydock_images.context import ImageBuild
from raydock_images.families import SERVING, ImageFamily

CUDA_MAJOR = SERVING.cuda_major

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


def serving_build(
    variant: Variant, cache: Path, baked: Mapping[str, Path] = {}, family: ImageFamily = SERVING
) -> ImageBuild:
    """The build of `variant`, staged under `cache`.

    `baked` holds a package's requirements, the files that they name and its list of system
    packages, each under its path in the package. They are installed on top of the shared image.
    """
    # The LLM image is built for CUDA alone.
    device = {"DEVICE": variant.device} if family is SERVING else {}
    return family.with_package(
        cache, baked, "sagemaker" if variant.sagemaker else "default", device
    )


def pinned_versions() -> dict[str, str]:
    """The version of each Python library in the serving images, by its normalised name."""
    return SERVING.libraries()

"""The images' definitions, and the build contexts that are made from them."""

from raydock_images.context import ImageBuild, stage_context
from raydock_images.variants import (
    CUDA_MAJOR,
    VARIANTS,
    Variant,
    VariantTag,
    pinned_versions,
    serving_build,
)

__all__ = [
    "CUDA_MAJOR",
    "VARIANTS",
    "ImageBuild",
    "Variant",
    "VariantTag",
    "pinned_versions",
    "serving_build",
    "stage_context",
]

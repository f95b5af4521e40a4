"""What an image holds and keeps, and what is said to a requirement that does not suit it."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.specifiers import SpecifierSet

from raydock_images.families import MARKERS, ImageFamily
from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding
from raydock_runtime.requirements.lock.conflicts import Needs, needs_of

TORCH = ("torch", "torchvision", "torchaudio", "torchcodec")
_libraries = cache(ImageFamily.libraries)


@dataclass(frozen=True)
class ImageContents:
    family: ImageFamily
    has_git: bool = False
    # A service's runtime does. A job's lets the requirements replace it.
    keeps_vllm: bool = True

    @property
    def held(self) -> dict[str, str]:
        return _libraries(self.family)

    @property
    def kept(self) -> dict[str, Needs]:
        """What the runtime keeps at its version, with the versions that each of those needs."""
        if not (self.keeps_vllm and "vllm" in self.held):
            return {"ray": _needs_of_ray()}
        exact = {name: SpecifierSet(f"=={self.held[name]}") for name in TORCH if name in self.held}
        return {"ray": _needs_of_ray(), "vllm": exact}

    def replacement(self, wanted: str, name: str, path: Path, line: int) -> Finding:
        pinned = self.held[name]
        remedy = f"Allow {pinned}, unless the model needs another."
        if name in TORCH:
            remedy += (
                f" If so, pin all of {', '.join(TORCH)} that it uses, to builds for CUDA "
                f"{self.family.cuda_major}: they work only as a set, and weigh several GB."
            )
        message = f"{wanted} replaces the image's {name} {pinned}"
        return Finding("warning", message, remedy, path, line, code=Code.REPLACES_IMAGE_LIBRARY)

    def missing_program(self, program: str, path: Path, line: int) -> list[Finding]:
        """A warning and not an error, since a base image of the user's own may have it."""
        if program == "git" and self.has_git:
            return []
        message = f"installing this needs {program}, and the image has none"
        remedy = "Put its wheel in the package, or name the URL of an archive of the commit."
        if program == "git":
            remedy = f"Add git to {contract.SYSTEM_PACKAGES_FILE}. Or p{remedy[1:]}"
        return [Finding("warning", message, remedy, path, line, code=Code.MISSING_PROGRAM)]


@cache
def _needs_of_ray() -> Needs:
    """This Python has the image's release of Ray, and so the same metadata."""
    return needs_of("ray", MARKERS)

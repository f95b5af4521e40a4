"""A package's code/requirements.txt against what the image holds. No index is asked."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.metadata import requires
from os.path import normpath
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from raydock.bundle.contents import IGNORE_FILE
from raydock_images.families import ImageFamily
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding
from raydock_runtime.requirements.file import Line, read_requirements

# What markers see in the image, whatever machine runs the check.
_IMAGE = {
    "python_version": "3.13",
    "python_full_version": "3.13.0",
    "implementation_name": "cpython",
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
    "extra": "serve",
}
_TORCH = ("torch", "torchvision", "torchaudio", "torchcodec")


def requirement_findings(root: Path, shipped: set[Path], family: ImageFamily) -> Iterator[Finding]:
    """`shipped` are the files in the package's archive."""
    files = {Path(normpath(path)) for path in shipped}
    present = files | {folder for path in files for folder in path.parents}
    for line in read_requirements(root, files.__contains__):
        if isinstance(line, Finding):
            yield line
        elif "${" in line.text:
            continue
        elif not (named := line.include or line.local_path):
            yield from _line_findings(line, family)
        elif not named.startswith("/") and present.isdisjoint(line.places(root)):
            remedy = f"Put it in the package, and keep it out of {IGNORE_FILE}."
            yield _error(
                line, Code.MISSING_REQUIREMENT_FILE, f"{named} is not in the package", remedy
            )


def _error(line: Line, code: Code, message: str, remedy: str) -> Finding:
    return Finding("error", message, remedy, line.path, line.number, code=code)


def _line_findings(line: Line, family: ImageFamily) -> Iterator[Finding]:
    if line.text.startswith("-") or line.is_remote:
        return
    try:
        wanted = Requirement(re.split(r"\s--", line.text)[0])
    except InvalidRequirement:
        remedy = "Write one name to a line, with any version after == or >=."
        message = f"{line.text[:80]!r} is not a requirement"
        yield _error(line, Code.INVALID_REQUIREMENT, message, remedy)
        return
    name = canonicalize_name(wanted.name)
    pinned = _pinned(family).get(name)
    if pinned is None or (wanted.marker and not wanted.marker.evaluate(_IMAGE)):
        return
    if wanted.specifier.contains(pinned, prereleases=True):
        return
    needed = _needs_of_ray().get(name, SpecifierSet())
    if name == "ray":
        message = f"{wanted} conflicts with the image's Ray {pinned}, which the runtime keeps"
        yield _error(line, Code.CONFLICTS_WITH_RAY, message, "Remove the line.")
    elif "vllm" in _pinned(family) and name in ("vllm", *_TORCH):
        vllm = _pinned(family)["vllm"]
        message = f"{wanted} conflicts with the image's vLLM {vllm}, which the runtime keeps"
        yield _error(line, Code.CONFLICTS_WITH_RAY, message, f"Remove the line, or allow {pinned}.")
    elif (wanted.specifier & needed).is_unsatisfiable():
        message = f"{wanted} conflicts with the image's Ray, which needs {name}{needed}"
        yield _error(line, Code.CONFLICTS_WITH_RAY, message, f"Remove the line, or allow {pinned}.")
    else:
        remedy = f"Allow {pinned}, unless the model needs another."
        if name in _TORCH:
            remedy += (
                f" If so, pin all of {', '.join(_TORCH)} that it uses, to builds for CUDA "
                f"{family.cuda_major}: they work only as a set, and weigh several GB."
            )
        message = f"{wanted} replaces the image's {name} {pinned}"
        yield replace(
            _error(line, Code.REPLACES_IMAGE_LIBRARY, message, remedy), severity="warning"
        )


_pinned = cache(ImageFamily.libraries)


@cache
def _needs_of_ray() -> dict[str, SpecifierSet]:
    """This Python has the image's release of Ray, and so the same metadata."""
    needs = map(Requirement, requires("ray") or ())
    return {
        canonicalize_name(need.name): need.specifier
        for need in needs
        if need.marker is None or need.marker.evaluate(_IMAGE)
    }

"""A package's code/requirements.txt against what the image holds. No index is asked."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.metadata import requires
from os.path import normpath
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from raydock.bundle.contents import IGNORE_FILE
from raydock_images import pinned_versions
from raydock_runtime.findings import Finding
from raydock_runtime.requirements.file import Line, read_lines

# What markers see in the image, whatever machine the desk is.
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


def requirement_findings(file: Path, root: Path, shipped: set[Path]) -> Iterator[Finding]:
    """For `file` and those that it includes. `shipped` are the files in the package's archive."""
    present = {normpath(part) for path in shipped for part in (path, *path.parents)}
    files = [Path(normpath(file))]
    for path in files:
        try:
            lines = list(read_lines(path))
        except UnicodeDecodeError:
            yield Finding("warning", "not checked: it is not UTF-8", "Save it as UTF-8.", path)
            continue
        for line in lines:
            named = line.include or line.local_path
            if "${" in line.text or (named or "").startswith("/"):
                continue
            if not named:
                yield from _line_findings(line, path)
                continue
            bases = [path.parent] if line.include else [file.parent, root]
            found = [Path(p) for p in (normpath(base / named) for base in bases) if p in present]
            if not found:
                remedy = f"Put it in the package, and keep it out of {IGNORE_FILE}."
                yield Finding("error", f"{named} is not in the package", remedy, path, line.number)
            elif line.include and found[0].is_file() and found[0] not in files:
                files.append(found[0])


def _line_findings(line: Line, path: Path) -> Iterator[Finding]:
    if line.text.startswith("-") or line.is_remote:
        return
    number = line.number
    try:
        wanted = Requirement(re.split(r"\s--", line.text)[0])
    except InvalidRequirement:
        remedy = "Write one name to a line, with any version after == or >=."
        yield Finding("error", f"{line.text[:80]!r} is not a requirement", remedy, path, number)
        return
    name = canonicalize_name(wanted.name)
    held = _held().get(name)
    if held is None or (wanted.marker and not wanted.marker.evaluate(_IMAGE)):
        return
    if wanted.specifier.contains(held, prereleases=True):
        return
    needed = _needs_of_ray().get(name, SpecifierSet())
    if name == "ray":
        message = f"{wanted} conflicts with the image's Ray {held}, which the runtime keeps"
        yield Finding("error", message, "Remove the line.", path, number)
    elif (wanted.specifier & needed).is_unsatisfiable():
        message = f"{wanted} conflicts with the image's Ray, which needs {name}{needed}"
        yield Finding("error", message, f"Remove the line, or allow {held}.", path, number)
    else:
        remedy = f"Allow {held}, unless the model needs another."
        if name in _TORCH:
            remedy += (
                f" If so, pin all of {', '.join(_TORCH)} that it uses, to builds for CUDA 12:"
                " they work only as a set, and weigh several GB."
            )
        message = f"{wanted} replaces the image's {name} {held}"
        yield Finding("warning", message, remedy, path, number)


_held = cache(pinned_versions)


@cache
def _needs_of_ray() -> dict[str, SpecifierSet]:
    """The desk has the image's release of Ray, so its metadata speaks for the image's."""
    needs = map(Requirement, requires("ray") or ())
    return {
        canonicalize_name(need.name): need.specifier
        for need in needs
        if need.marker is None or need.marker.evaluate(_IMAGE)
    }

"""A package's code/requirements.txt against what the image holds. No index is asked."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from raydock.bundle.contents import IGNORE_FILE
from raydock_images import pinned_versions
from raydock_runtime.findings import Finding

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
_INCLUDE = re.compile(r"(?:-r|-c|--requirement|--constraint)[ =]?\s*(\S.*)")
_LOCAL = re.compile(
    r"(?:-e\s+)?(\.{1,2}(?:/[^\s;\[]*)?|\w[^\s;\[:@]*(?:/[^\s;\[]*|\.whl))(?:[\s;\[]|$)"
)
_NOT_A_NAME = re.compile(r"[-/]|[\w+]+:|.*\$\{|\S+\.(tar\.gz|zip)$")


def requirement_findings(file: Path, root: Path, shipped: set[Path]) -> Iterator[Finding]:
    """For `file` and those that it includes. `shipped` are the files in the package's archive."""
    present = {part.resolve() for path in shipped for part in (path, *path.parents)}
    pending, seen = [file], {file.resolve()}
    while pending:
        path = pending.pop()
        try:
            lines = list(_logical_lines(path.read_text(encoding="utf-8-sig")))
        except UnicodeDecodeError:
            yield Finding("warning", "not checked: it is not UTF-8", "Save it as UTF-8.", path)
            continue
        for number, line in lines:
            include, local = _INCLUDE.fullmatch(line), _LOCAL.match(line)
            named = include or local
            if not named or "://" in named[1] or named[1].startswith(("/", "$")):
                yield from _line_findings(line, path, number)
                continue
            bases = [path.parent] if include else [file.parent, root]
            found = next((b / named[1] for b in bases if (b / named[1]).resolve() in present), None)
            if found is None:
                remedy = f"Put it in the package, and keep it out of {IGNORE_FILE}."
                yield Finding("error", f"{named[1]} is not in the package", remedy, path, number)
            elif include and found.is_file() and found.resolve() not in seen:
                seen.add(found.resolve())
                pending.append(found)


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    pieces: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        pieces.append(re.split(r"(?:^|\s)#", line)[0].removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := " ".join(pieces).strip():
                yield number - len(pieces) + 1, whole
            pieces = []


def _line_findings(line: str, path: Path, number: int) -> Iterator[Finding]:
    if _NOT_A_NAME.match(line):
        return
    try:
        wanted = Requirement(re.split(r"\s--", line)[0])
    except InvalidRequirement:
        remedy = "Write one name to a line, with any version after == or >=."
        yield Finding("error", f"{line[:80]!r} is not a requirement", remedy, path, number)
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

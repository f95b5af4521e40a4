"""The command that installs a requirements file, or a uv.lock, in an overlay."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from os.path import normpath
from pathlib import Path

from packaging.utils import canonicalize_name

from raydock_runtime import contract
from raydock_runtime.requirements.file import Line
from raydock_runtime.requirements.installers.mirror import mirror
from raydock_runtime.requirements.installers.overlay import Overlay
from raydock_runtime.requirements.lock.file import Lock, Locked

STUB_MARK = "raydock-stub"
# Whoever sets one of these expects uv, and pip would ask another index for a private name.
_UV_SOURCES = re.compile(
    r"UV_(\w*INDEX\w*|FIND_LINKS|OFFLINE|CONSTRAINT|OVERRIDE|PRERELEASE|RESOLUTION"
    r"|EXCLUDE_NEWER|INSECURE_HOST|TORCH_BACKEND|REQUIRE_HASHES|NO_BUILD)"
)
# These would send the install somewhere else than the overlay.
_DESTINATIONS = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_PYTHON", "UV_LOCKED")
_UV_NAMES = {
    "PIP_INDEX_URL": "UV_DEFAULT_INDEX",
    "PIP_EXTRA_INDEX_URL": "UV_INDEX",
    "PIP_CERT": "SSL_CERT_FILE",
}


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path]
    folder: Path
    variables: Mapping[str, str]


def installed() -> dict[str, Distribution]:
    """By normalised name, the one that an import would find."""
    found = reversed([each for each in distributions() if "Name" in each.metadata])
    return {canonicalize_name(each.name): each for each in found}


def for_requirements(
    package: Path,
    lines: Sequence[Line],
    overlay: Overlay,
    environ: Mapping[str, str],
    ray: str,
    pins: Sequence[str],
) -> Command:
    """Naming the running `ray` makes the resolver hold pydantic and the rest to its needs."""
    package = _buildable(package, lines, overlay)
    arguments: list[str | Path] = ["-r", package / contract.REQUIREMENTS_FILE, ray]
    if pins:
        (overlay.folder / "kept.txt").write_text("\n".join(pins))
        arguments += ["-c", overlay.folder / "kept.txt"]
    folder = _working_folder(package, lines)
    if any(line.needs_uv for line in lines) or any(map(_UV_SOURCES.fullmatch, environ)):
        _write_stubs(overlay.libraries)
        variables = {"UV_INDEX_STRATEGY": "unsafe-best-match", **_for_uv(environ)}
        return Command([*_uv(overlay, "pip", "install"), *arguments], folder, variables)
    pip = ["-P", "-m", "pip", "install", "--no-user", "--no-input", "--progress-bar=off"]
    pip += ["--disable-pip-version-check", "--no-warn-script-location"]
    return Command([overlay.python, *pip, *arguments], folder, _without_destinations(environ))


def _buildable(package: Path, lines: Sequence[Line], overlay: Overlay) -> Path:
    """A copy of the package if it has source to build, unless a relative path leads out of it."""
    relative = (
        line for line in lines if not (line.include or line.local_path or "/").startswith("/")
    )
    places = [place for line in relative for place in line.places(package) if place.exists()]
    built = [place for place in places if place.is_dir() and place.is_relative_to(package)]
    if not built or not all(place.is_relative_to(package) for place in places):
        return package
    return mirror(
        package, overlay.folder / "package", [*built, package / contract.REQUIREMENTS_FILE]
    )


def for_lock(
    lock: Lock, wanted: Collection[Locked], overlay: Overlay, environ: Mapping[str, str]
) -> Command:
    """Installs `wanted` from the lock's own URLs, with its hashes, and resolves nothing."""
    package = lock.path.parent
    paths = [Path(normpath(package / each.path)) for each in wanted if each.path]
    if all(path.is_relative_to(package) for path in paths):
        files = [lock.path, package / contract.PROJECT_FILE]
        package = mirror(package, overlay.folder / "package", [*files, *filter(Path.is_dir, paths)])
    others = {library.name for library, _ in lock.entries} - {each.name for each in wanted}
    words = [*_uv(overlay, "sync"), "--frozen", "--inexact", "--no-default-groups", "--no-editable"]
    words += [f"--no-install-package={name}" for name in sorted(others)]
    # uv's cache would overlook an edit of a source folder's code.
    words += [f"--refresh-package={each.name}" for each in wanted if each.path]
    variables = {**_for_uv(environ), "UV_PROJECT_ENVIRONMENT": str(overlay.folder)}
    return Command(words, package, variables)


def _uv(overlay: Overlay, *command: str) -> list[str]:
    from uv import find_uv_bin

    options = ["--no-config", f"--python={overlay.python}", "--compile-bytecode"]
    return [find_uv_bin(), *command, *options, "--link-mode=copy"]


def _without_destinations(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if name not in _DESTINATIONS}


def _for_uv(environ: Mapping[str, str]) -> dict[str, str]:
    like_pip = {uv: environ[pip] for pip, uv in _UV_NAMES.items() if environ.get(pip)}
    return _without_destinations({**like_pip, **environ, "VIRTUAL_ENV": ""})


def _write_stubs(folder: Path) -> None:
    """Lists the environment's distributions in `folder`, without their files.

    uv sees only the folder that it installs in, and would otherwise fetch torch and Ray again.
    """
    for name, distribution in installed().items():
        metadata = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO")
        stub = folder / f"{name.replace('-', '_')}-{distribution.version}.dist-info"
        stub.mkdir()
        (stub / "METADATA").write_text(metadata or "", encoding="utf-8")
        (stub / STUB_MARK).touch()
        files = ("METADATA", "RECORD", STUB_MARK)
        (stub / "RECORD").write_text("".join(f"{stub.name}/{file},,\n" for file in files))


def _working_folder(package: Path, lines: Sequence[Line]) -> Path:
    """code/, if every path in the requirements is found from there, or else the package's top."""
    code = package / contract.CODE_DIR
    names = list(filter(None, (line.local_path or line.links for line in lines)))
    only_on_top = (
        name for name in names if (package / name).exists() and not (code / name).exists()
    )
    return package if any(only_on_top) else code

"""What a package has installed, against what the image holds. No index is asked."""

from collections.abc import Iterator
from os.path import normpath
from pathlib import Path

from raydock.checks.package.installs.additions import Additions
from raydock.checks.package.installs.image import ImageContents
from raydock.checks.package.installs.lock import locked_additions, locked_findings
from raydock.checks.package.installs.requirements import listed_additions, requirement_findings
from raydock_images.families import LLM, ImageFamily
from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding
from raydock_runtime.requirements.source import is_lock, requirements_file
from raydock_runtime.requirements.system import package_name, read_system_packages


def install_findings(root: Path, shipped: set[Path], family: ImageFamily) -> Iterator[Finding]:
    """`shipped` are the files in the package's archive."""
    programs = set()
    for entry in read_system_packages(root / contract.SYSTEM_PACKAGES_FILE):
        if isinstance(entry, Finding):
            yield entry
        else:
            programs.add(package_name(entry))
    files = {Path(normpath(path)) for path in shipped}
    present = files | {folder for path in files for folder in path.parents}
    image = ImageContents(family, has_git="git" in programs, keeps_vllm=family is not LLM)
    if listed := requirements_file(root):
        yield from (locked_findings if is_lock(listed) else requirement_findings)(
            root, present, image
        )


def additions(root: Path, family: ImageFamily) -> Additions:
    if (listed := requirements_file(root)) is None:
        return Additions()
    return (locked_additions if is_lock(listed) else listed_additions)(root, ImageContents(family))


def unbuilt_findings(root: Path) -> Iterator[Finding]:
    """For a package that runs in a prebuilt image."""
    if any(read_system_packages(file := root / contract.SYSTEM_PACKAGES_FILE)):
        message = "nothing installs these system packages, since `image` names a prebuilt image"
        remedy = "Remove `image`, or make sure that it holds them and remove this file."
        yield Finding("warning", message, remedy, file, code=Code.SYSTEM_PACKAGES_UNUSED)

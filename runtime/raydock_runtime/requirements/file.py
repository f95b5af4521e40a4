"""The lines of a pip requirements file, and the files that they name."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os.path import normpath
from pathlib import Path

from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding

ARCHIVES = (".whl", ".tar.gz", ".zip")
_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(?:-r|-c|--requirement|--constraint)[\s=]*(.+)")
_LINKS = re.compile(r"(?:-f|--find-links)[\s=]*(.+)")
_EDITABLE = re.compile(r"^(?:-e|--editable)[\s=]*")


@dataclass(frozen=True)
class Line:
    """One entry, with its continuation lines joined and its comment gone."""

    path: Path
    number: int
    text: str

    @property
    def is_remote(self) -> bool:
        return "://" in self.text and "file:" not in self.text

    @property
    def include(self) -> str | None:
        """The local file that `-r` or `-c` names."""
        match = _INCLUDE.fullmatch(self.text)
        return match[1].strip("\"'") if match and not self.is_remote else None

    @property
    def links(self) -> str | None:
        """The local folder that `--find-links` names."""
        match = _LINKS.fullmatch(self.text)
        return match[1].strip("\"'") if match and not self.is_remote else None

    @property
    def local_path(self) -> str | None:
        """A path that stands alone, after `-e` or after `name @`, less extras and marker."""
        text = _EDITABLE.sub("", self.text)
        name = re.split(r"[;\[]|\s--", text.rpartition("@")[2])[0].strip().removeprefix("file:")
        is_path = name.startswith(".") or "/" in name or name.endswith(ARCHIVES)
        return name.strip("\"'") if is_path and not (text[:1] == "-" or self.is_remote) else None

    def places(self, root: Path) -> list[Path]:
        """Where the file or folder that it names may be, in the package at `root`."""
        name, here = self.include or self.local_path or self.links, [self.path.parent]
        # Installers read `./wheels/x.whl` from the working folder; authors mean code/ or the root.
        working = [] if self.include else [root / contract.CODE_DIR, root]
        folders = working if self.local_path else [*here, *working]
        return [Path(normpath(folder / name)) for folder in folders] if name else []


def read_requirements(
    root: Path, exists: Callable[[Path], bool] = Path.is_file
) -> Iterator[Line | Finding]:
    """The lines of a package's requirements and of the files that they include, each file once.

    A file that is not UTF-8 gives a finding in place of its lines.
    """
    files = [Path(normpath(root / contract.REQUIREMENTS_FILE))]
    seen = set()
    for path in files:
        # A link can give one file endless names.
        if (real := path.parent.resolve() / path.name) in seen:
            continue
        seen.add(real)
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeError:
            message = f"{path.name} is not UTF-8, so it is not read before the install"
            yield Finding("warning", message, "Save it as UTF-8.", path, code=Code.NOT_CHECKED)
            continue
        for line in _lines(path, text):
            yield line
            files += filter(exists, line.places(root) if line.include else [])


def _lines(path: Path, content: str) -> Iterator[Line]:
    pieces: list[str] = []
    for number, line in enumerate([*content.splitlines(), ""], 1):
        bare = _COMMENT.sub("", line)
        pieces.append(bare.removesuffix("\\"))
        if not bare.endswith("\\"):
            if text := " ".join(pieces).strip():
                yield Line(path, number - len(pieces) + 1, text)
            pieces = []

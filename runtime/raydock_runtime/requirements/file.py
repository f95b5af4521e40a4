"""The lines of a pip requirements file, and the files that they name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ARCHIVES = (".whl", ".tar.gz", ".zip")
_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(?:-r|-c|--requirement|--constraint)[\s=]*(.+)")
_LINKS = re.compile(r"(?:-f|--find-links)[\s=]*(.+)")
_EDITABLE = re.compile(r"^(?:-e|--editable)[\s=]*")


@dataclass(frozen=True)
class Line:
    """One entry, with its continuation lines joined and its comment gone."""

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


def local_paths(path: Path, seen: frozenset[Path] = frozenset()) -> Iterator[str]:
    """The wheels and folders that a file names, or the files that it includes do."""
    if path.is_file() and path.resolve() not in seen:
        for line in read_lines(path):
            if line.include:
                yield from local_paths(path.parent / line.include, seen | {path.resolve()})
            elif name := line.local_path or line.links:
                yield name


def read_lines(path: Path) -> Iterator[Line]:
    pieces: list[str] = []
    for number, line in enumerate([*path.read_text(encoding="utf-8-sig").splitlines(), ""], 1):
        bare = _COMMENT.sub("", line)
        pieces.append(bare.removesuffix("\\"))
        if not bare.endswith("\\"):
            if text := " ".join(pieces).strip():
                yield Line(number - len(pieces) + 1, text)
            pieces = []

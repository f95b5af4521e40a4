"""The lines of a pip requirements file, and the files that they name."""

import codecs
import optparse
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from os.path import normpath
from pathlib import Path
from typing import NoReturn
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement

from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding

ARCHIVES = (".whl", ".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
# What pip takes in a file, with a value and without. A test holds these to pip's own list.
OPTIONS = (
    *("-i --index-url --pypi-url", "--extra-index-url", "-f --find-links", "--trusted-host"),
    *("-r --requirement", "-c --constraint", "-e --editable", "--no-binary", "--only-binary"),
    *("--all-releases", "--only-final", "--use-feature", "--hash", "-C --config-settings"),
)
SWITCHES = ("--no-index", "--prefer-binary", "--require-hashes", "--no-require-hashes", "--pre")
_COMMENT = re.compile(r"(^|\s)#.*")
_FIRST_OPTION = re.compile(r"(?:^|\s)(?=-)")
_NAME_AT = re.compile(r"^\w[\w.-]*\s*(\[[^\]]*\])?\s*@\s*")
_URL = re.compile(r"(?!file:)[\w+.-]+://")
_CODING = re.compile(rb"\A(?:.*\n)?#.*coding[:=]\s*([-\w.]+)")
# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}


class _Parser(optparse.OptionParser):
    def error(self, msg: str) -> NoReturn:
        raise ValueError(msg)


@cache
def _parser() -> _Parser:
    """optparse is what pip uses, so abbreviations and `-rfile` mean the same here."""
    parser = _Parser(add_help_option=False)
    for names in OPTIONS:
        parser.add_option(*names.split(), action="append")
    for name in SWITCHES:
        parser.add_option(name, action="store_true")
    return parser


@dataclass(frozen=True)
class Line:
    """One entry, with its continuation lines joined and its comment gone."""

    path: Path
    number: int
    text: str

    @cached_property
    def _parts(self) -> tuple[str, optparse.Values | ValueError]:
        subject, options = [*_FIRST_OPTION.split(self.text, maxsplit=1), ""][:2]
        try:
            return subject.strip(), _parser().parse_args(shlex.split(options))[0]
        except ValueError as error:
            return subject.strip(), error

    @property
    def bad_option(self) -> str | None:
        """Why pip cannot read its options."""
        return str(error) if isinstance(error := self._parts[1], ValueError) else None

    def _option(self, name: str) -> list[str]:
        """Beside a requirement, pip ignores the options that are meant for the whole file."""
        subject, options = self._parts
        return [] if subject else getattr(options, name, None) or []

    @property
    def subject(self) -> str:
        """What it installs, less any options. Empty where it installs nothing."""
        return self._parts[0] or "".join(self._option("editable")[:1])

    @cached_property
    def requirement(self) -> Requirement | None:
        """None for an option, a bare path or URL, or a line that does not parse."""
        try:
            wanted = Requirement(self.subject)
        except InvalidRequirement:
            return None
        return None if wanted.name.endswith(ARCHIVES) else wanted

    @property
    def location(self) -> str:
        """The subject, less any `name @`."""
        return _NAME_AT.sub("", self.subject)

    @property
    def is_remote(self) -> bool:
        return bool(_URL.match(self.location))

    @property
    def include(self) -> str | None:
        """The local file that `-r` or `-c` names."""
        return _first_local([*self._option("requirement"), *self._option("constraint")])

    @property
    def links(self) -> str | None:
        """The local folder that `--find-links` names."""
        return _first_local(self._option("find_links")[:1])

    @property
    def local_index(self) -> str | None:
        return _first_local([*self._option("index_url"), *self._option("extra_index_url")])

    @property
    def local_path(self) -> str | None:
        """A path that stands alone, after `-e` or after `name @`, less extras and marker."""
        name = re.split(r"[;\[#]", self.location)[0].strip().strip("\"'")
        is_path = name.startswith((".", "file:")) or "/" in name or name.endswith(ARCHIVES)
        return _first_local([name]) if name and (is_path or self._option("editable")) else None

    @property
    def needs_uv(self) -> bool:
        """`name @ ./path`, which uv reads and pip does not."""
        return bool(self.local_path and _NAME_AT.match(self.subject)) and "file:" not in self.text

    def places(self, root: Path) -> list[Path]:
        """Where the file or folder that it names may be, in the package at `root`."""
        name, here = self.include or self.local_path or self.links, [self.path.parent]
        # Installers read `./wheels/x.whl` from the working folder; authors mean code/ or the root.
        working = [] if self.include else [root / contract.CODE_DIR, root]
        folders = working if self.local_path else [*here, *working]
        return [Path(normpath(folder / name)) for folder in folders] if name else []


def _first_local(names: list[str]) -> str | None:
    name = next((name for name in names if not _URL.match(name)), None)
    if name and name.startswith("file:"):
        return unquote(re.sub(r"^file:(//(localhost)?)?", "", name))
    return name


def read_requirements(
    root: Path, exists: Callable[[Path], bool] = Path.is_file
) -> Iterator[Line | Finding]:
    """The lines of a package's requirements and of the files that they include, each file once.

    A file that cannot be decoded gives a finding in place of its lines.
    """
    files = [Path(normpath(root / contract.REQUIREMENTS_FILE))]
    seen = set()
    for path in files:
        # A link can give one file endless names.
        if (real := path.parent.resolve() / path.name) in seen:
            continue
        seen.add(real)
        for line in read_lines(path):
            yield line
            if isinstance(line, Line) and line.include:
                files += filter(exists, line.places(root))


def read_lines(path: Path) -> Iterator[Line | Finding]:
    try:
        content = _decoded(path.read_bytes())
    except (UnicodeError, LookupError):
        message = f"{path.name} is not UTF-8, so it is not read before the install"
        yield Finding("warning", message, "Save it as UTF-8.", path, code=Code.NOT_CHECKED)
        return
    pieces: list[str] = []
    for number, line in enumerate([*content.splitlines(), ""], 1):
        is_comment = line.lstrip().startswith("#")
        pieces.append("" if is_comment else line.removesuffix("\\"))
        if is_comment or not line.endswith("\\"):
            if text := _COMMENT.sub("", "".join(pieces)).strip():
                yield Line(path, number - len(pieces) + 1, text)
            pieces = []


def _decoded(data: bytes) -> str:
    """As pip does it. PowerShell's `pip freeze > requirements.txt` writes UTF-16."""
    marked = next((name for marks, name in _MARKS.items() if data.startswith(marks)), None)
    declared = _CODING.match(data)
    return data.decode(marked or (declared[1].decode() if declared else "utf-8-sig"))

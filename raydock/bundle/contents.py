"""Which files of a package folder go into its archive."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from raydock_runtime.codes import Code
from raydock_runtime.contract import PACKAGE_FILE
from raydock_runtime.findings import Finding, RaydockError

IGNORE_FILE = ".raydockignore"

# Editor and OS files, and tools' caches.
UNWANTED = (
    *(".DS_Store", "._*", "__MACOSX/", "Thumbs.db", "desktop.ini", "*:Zone.Identifier"),
    *(".idea/", ".vscode/", "*.swp", "*.swo", "*~", ".#*", "\\#*#", ".ipynb_checkpoints/"),
    *(".git", ".hg/", ".svn/", ".gitignore", ".gitattributes", IGNORE_FILE),
    *("__pycache__/", ".mypy_cache/", ".pytest_cache/", ".ruff_cache/", ".hypothesis/", ".tox/"),
    *(
        ".venv/",
        "node_modules/",
        "cdk.out/",
        ".raydock/",
        ".partial-*/",
        "**/.cache/huggingface/download/",
    ),
)
PRIVATE = (".env", ".env.*", "*.env", ".envrc", "!.env.example", "!.env.sample", "!.env.template")
_UNWANTED = GitIgnoreSpec.from_lines(UNWANTED)
_PRIVATE = GitIgnoreSpec.from_lines(PRIVATE)


@dataclass(frozen=True)
class Contents:
    # By name in the archive, in the archive's order.
    files: dict[str, Path]
    findings: tuple[Finding, ...]


def contents(root: Path, without: Collection[Path] = ()) -> Contents:
    """The files under `root`, through links, without unwanted, secret or ignored files.

    The shared code that raydock.yaml lists takes that file's place.
    """
    own = _ignore_lines(root / IGNORE_FILE)
    walk = _Walk(
        root,
        ignored=GitIgnoreSpec.from_lines([*UNWANTED, *own, f"/{PACKAGE_FILE}"]),
        chosen=GitIgnoreSpec.from_lines(own),
        without={path.resolve() for path in without},
    )
    found = list(walk.folder(root, (root.resolve(),)))
    files = {path.relative_to(root).as_posix(): path for path in found if isinstance(path, Path)}
    for shared in shared_paths(root):
        beside = shared.parent
        more = list(replace(walk, root=beside).entry(shared, (beside.resolve(),)))
        files |= {p.relative_to(beside).as_posix(): p for p in more if isinstance(p, Path)}
        found += more
    findings = tuple(finding for finding in found if isinstance(finding, Finding))
    return Contents(dict(sorted(files.items())), findings)


def shared_paths(root: Path) -> list[Path]:
    if not (root / PACKAGE_FILE).is_file():
        return []
    # Importing it takes longer than finding that a package is unchanged.
    from raydock_runtime.package.shared_code import shared_code

    return shared_code(root)


def is_unwanted(path: Path) -> bool:
    return _UNWANTED.match_file(path.name + ("/" if path.is_dir() else ""))


def _ignore_lines(path: Path) -> list[str]:
    if not path.is_file():
        return []
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        GitIgnoreSpec.from_lines(lines)
    except ValueError as error:
        remedy = "Save it as UTF-8, with one .gitignore pattern to a line."
        finding = Finding("error", str(error), remedy, path, code=Code.INVALID_IGNORE_FILE)
        raise RaydockError.of([finding]) from None
    return lines


@dataclass(frozen=True)
class _Walk:
    root: Path
    ignored: GitIgnoreSpec
    chosen: GitIgnoreSpec
    without: set[Path]

    def folder(self, folder: Path, above: tuple[Path, ...]) -> Iterator[Path | Finding]:
        try:
            for path in sorted(folder.iterdir()):
                yield from self.entry(path, above)
        except OSError as error:
            remedy = f"Make it readable, or list it in {IGNORE_FILE}."
            message = f"cannot be read: {error.strerror}"
            yield Finding("error", message, remedy, folder, code=Code.UNREADABLE_FILE)

    def entry(self, path: Path, above: tuple[Path, ...]) -> Iterator[Path | Finding]:
        name = path.relative_to(self.root).as_posix() + ("/" if path.is_dir() else "")
        if self.ignored.match_file(name):
            return
        if not path.exists():
            message = f"this link points at {path.readlink()}, which does not exist"
            remedy = f"Restore it, or list it in {IGNORE_FILE}."
            yield Finding("error", message, remedy, path, code=Code.BROKEN_LINK)
            return
        real = path.resolve() if path.is_symlink() else above[-1] / path.name
        if real in self.without:
            return
        if path.is_dir():
            if any(outer.is_relative_to(real) for outer in above):
                remedy = f"Remove it, or list it in {IGNORE_FILE}."
                message = "this link points at a folder that contains it"
                yield Finding("error", message, remedy, path, code=Code.BROKEN_LINK)
            elif not (path / "pyvenv.cfg").exists():
                yield from self.folder(path, (*above, real))
        elif _PRIVATE.match_file(path.name) and self.chosen.check_file(name).include is None:
            yield Finding(
                "warning",
                f"{path.name} is left out of the archive, since it may hold secrets",
                "Give the service its values under env or secrets, and list the file in "
                f"{IGNORE_FILE}. To ship it, list it there as !{path.name}.",
                path,
                code=Code.SECRET_FILE_IGNORED,
            )
        elif path.is_file():
            yield path

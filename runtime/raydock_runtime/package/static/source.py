"""Finds and parses a package's Python files."""

import ast
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding
from raydock_runtime.package.shared_code import shared_code

MAX_BYTES = 2**20
_MUTATORS = {"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}
_RENAMERS = re.compile(r"\b(update_wrapper|wraps|setattr)\b")
# Type parameters and freer f-strings, which the images' Python 3.13 reads and 3.11 does not.
_NEWER_SYNTAX = re.compile(r"^\s*(type \w|(async )?(def|class) \w+\[)|\b[rR]?[fF][rR]?[\"']")


def import_folders(root: Path) -> list[Path]:
    """The folders that are always on `sys.path`: the package's, then those of its shared code."""
    shared = dict.fromkeys(path.parent for path in shared_code(root))
    return [root, root / contract.CODE_DIR, *shared]


def module_name(path: Path, root: Path) -> str:
    """The name under which a file or folder of the package is imported."""
    holders = filter(path.is_relative_to, import_folders(root))
    folder = max(holders, key=lambda holder: len(holder.parts), default=path.parent)
    return ".".join(path.relative_to(folder).parts).removesuffix(".py").removesuffix(".__init__")


def find_module(
    name: str, folders: Iterable[Path], exists: Callable[[Path], bool] = Path.is_file
) -> Path | None:
    """The file that `import name` would run, given these folders as `sys.path`."""
    steps = name.split(".")
    if not all(re.fullmatch(r"[\w -]{1,200}", step) for step in steps):
        return None
    for folder in folders:
        base = folder.joinpath(*steps)
        for path in (base / "__init__.py", base.with_name(f"{base.name}.py")):
            if exists(path):
                return path
    return None


def parse(path: Path) -> ast.Module | Finding:
    try:
        if path.stat().st_size > MAX_BYTES:
            return _not_checked(path, "the file is over 1 MiB")
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())
    except (RecursionError, MemoryError):
        return _not_checked(path, "the code is nested too deeply")
    except OSError as error:
        message = f"cannot be read: {error.strerror}"
        return Finding("error", message, "Make it readable.", path, code=Code.UNREADABLE_FILE)
    except (SyntaxError, ValueError) as error:
        line, cause = getattr(error, "lineno", None), getattr(error, "msg", error)
        text = getattr(error, "text", None) or ""
        if sys.version_info < (3, 13) and ("f-string" in str(cause) or _NEWER_SYNTAX.search(text)):
            message = f"not checked: this Python cannot parse it ({cause}); the image's 3.13 may"
            remedy = "Run Raydock on Python 3.13 to be sure."
            return Finding("warning", message, remedy, path, line, code=Code.NOT_CHECKED)
        message = f"not valid Python: {cause}"
        remedy = "Fix this line." if line else "Fix it, and save the file as UTF-8."
        return Finding("error", message, remedy, path, line or None, code=Code.INVALID_PYTHON)


def _not_checked(path: Path, reason: str) -> Finding:
    return Finding("note", f"not checked: {reason}", path=path, code=Code.NOT_CHECKED)


def volatile_names(tree: ast.AST) -> frozenset[str]:
    """Names whose values are changed in place, or from another scope, anywhere in the file."""
    names: set[str] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Global() | ast.Nonlocal():
                names.update(node.names)
            case ast.Subscript() | ast.Attribute() if not isinstance(node.ctx, ast.Load):
                names.update(_owner(node))
            case ast.Attribute(attr=attribute) if attribute in _MUTATORS:
                names.update(_owner(node))
            case ast.AugAssign(target=target):
                names.update(_owner(target))
    return frozenset(names)


def _owner(node: ast.expr) -> list[str]:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return [node.id] if isinstance(node, ast.Name) else []


def bound_names(statement: ast.AST) -> Iterator[str]:
    """Every name that a statement may bind in its own scope; `*` stands for any."""
    match statement:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
            yield name
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
            return
        case ast.alias():
            yield statement.asname or statement.name.partition(".")[0]
        case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
            yield name
    for child in ast.iter_child_nodes(statement):
        yield from bound_names(child)


def renamed_names(statement: ast.AST) -> Iterator[str]:
    """The names given to a call that may change a `__name__`, which is a deployment's name."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Call) and _RENAMERS.search(ast.unparse(node.func)):
            given = [*node.args[:1], *(each.value for each in node.keywords)]
            yield from (value.id for value in given if isinstance(value, ast.Name))


def makes_names_dynamically(tree: ast.AST) -> bool:
    tricks = {"globals", "locals", "vars", "exec", "setattr"}
    return any(
        (isinstance(node, ast.Name) and node.id in tricks)
        or (isinstance(node, ast.Attribute) and (node.attr, _owner(node)) == ("modules", ["sys"]))
        for node in ast.walk(tree)
    )

"""The Python files of a package that its application imports, as syntax trees."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding
from raydock_runtime.package.static import source

Import = ast.Import | ast.ImportFrom


class Module:
    def __init__(self, path: Path, package: str, tree: ast.Module) -> None:
        """`package` is the dotted name where its relative imports start."""
        self.path = path
        self.nodes = list(ast.walk(tree))
        # What sits in an `if` or a `try` may never run, or may fail on purpose.
        self.unguarded = set(_unguarded(tree))
        named = [
            (node, alias, _full_name(node, alias, package))
            for node in self.nodes
            if isinstance(node, Import)
            for alias in node.names
        ]
        self.imports = [(node, name) for node, _, name in named]
        self._aliases = {alias.asname or alias.name: name for _, alias, name in named}

    def dotted(self, node: ast.expr) -> str:
        """`serve.batch(...)` gives ray.serve.batch, under whatever name it was imported."""
        first, *rest = steps(node)
        return ".".join([self._aliases.get(first, first), *rest])

    def warning(self, code: Code, node: ast.stmt | ast.expr, message: str, remedy: str) -> Finding:
        return Finding("warning", message, remedy, self.path, node.lineno, code=code)


def reachable(root: Path, sources: Sequence[Path], files: set[Path]) -> Iterator[Module | Finding]:
    """`sources`, all that they import from `files`, and a finding for an import that won't parse.

    Training scripts, clients and tests are part of many packages, and never run there.
    """
    folders = source.import_folders(root)
    # Each file, with whether it is sure to be imported.
    pending = [(path, True) for path in dict.fromkeys(sources)]
    seen = {path for path, _ in pending}
    for path, sure in pending:
        tree = source.parse(path)
        if isinstance(tree, Finding):
            if path not in sources:
                doubtful = tree.severity == "error" and not sure
                yield replace(tree, severity="warning") if doubtful else tree
            continue
        module = Module(path, source.module_name(path.parent, root), tree)
        if not sure:
            module.unguarded.clear()
        yield module
        for node, name in module.imports:
            for prefix in prefixes(name):
                imported = source.find_module(prefix, folders, files.__contains__)
                if imported and imported not in seen:
                    seen.add(imported)
                    pending.append((imported, node in module.unguarded))


def prefixes(name: str) -> list[str]:
    """a.b.c gives a, a.b and a.b.c."""
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def steps(node: ast.expr) -> list[str]:
    """`a.b(x).c` gives a, b and c."""
    found = []
    while isinstance(node, ast.Attribute | ast.Call):
        if isinstance(node, ast.Attribute):
            found.append(node.attr)
        node = node.func if isinstance(node, ast.Call) else node.value
    return [node.id if isinstance(node, ast.Name) else "", *reversed(found)]


def _full_name(node: Import, alias: ast.alias, package: str) -> str:
    if isinstance(node, ast.Import):
        return alias.name
    start = package.rsplit(".", node.level - 1)[0] if node.level else ""
    return ".".join(filter(None, (start, node.module, alias.name)))


def _unguarded(tree: ast.Module) -> Iterator[ast.AST]:
    pending: list[ast.AST] = [tree]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, ast.If | ast.IfExp | ast.Try):
            pending += ast.iter_child_nodes(node)

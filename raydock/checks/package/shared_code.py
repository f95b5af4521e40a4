"""Code beside a package's shared code, which imports locally but is not in the archive."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from raydock.checks.package.modules import Module
from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding
from raydock_runtime.package.shared_code import KEY, shared_code
from raydock_runtime.package.static.source import find_module, import_folders


def unshipped_code(
    root: Path, modules: Iterable[Module], shipped: Collection[Path]
) -> Iterator[Finding]:
    if not (listed := shared_code(root)):
        return
    folders = import_folders(root)

    def remedy(path: Path) -> str | None:
        if path in shipped or path.is_relative_to(root):
            return None
        if any(map(path.is_relative_to, listed)):
            return "Take it out of .raydockignore."
        folder = max(filter(path.is_relative_to, folders), key=lambda each: len(each.parts))
        entry = os.path.relpath(folder / path.relative_to(folder).parts[0], root.resolve())
        return f"Add {entry} under {KEY} in {contract.PACKAGE_FILE}."

    code = Code.NEEDED_FILE_IGNORED
    for module in modules:
        if fix := remedy(module.path):
            message = "the application needs this file, but the archive leaves it out"
            yield Finding("error", message, fix, module.path, code=code)
        for node, name in module.imports:
            path = find_module(name, folders) or find_module(name.rpartition(".")[0], folders)
            if path and (fix := remedy(path)):
                message = f"this imports {path.name}, which the archive leaves out"
                finding = module.warning(code, node, message, fix)
                yield replace(finding, severity="error") if node in module.unguarded else finding

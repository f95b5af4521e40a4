"""Imports that would fail in the image."""

import ast
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from raydock.checks.package.installs.additions import Additions
from raydock.checks.package.modules import Module
from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding

# Gone from the standard library by the image's Python, with the library that brings each back.
DROPPED = {
    **{
        name: f"standard-{name}"
        for name in (
            *("aifc", "asynchat", "asyncore", "cgitb", "chunk", "crypt", "imghdr", "mailcap"),
            *("nntplib", "pipes", "smtpd", "sndhdr", "sunau", "telnetlib", "uu", "xdrlib"),
        )
    },
    "audioop": "audioop-lts",
    "cgi": "legacy-cgi",
    **dict.fromkeys(("imp", "lib2to3", "msilib", "nis", "ossaudiodev", "spwd"), ""),
}
_ADDED_LATER = {"annotationlib", "compression", "profiling"}
STANDARD_LIBRARY = sys.stdlib_module_names - DROPPED.keys() - _ADDED_LATER
# Modules in the image that are not named as their distributions are.
_OTHER_NAMES = {
    *("PIL", "attr", "cv2", "dateutil", "distutils", "dotenv", "functorch", "google", "grpc"),
    *("markdown_it", "opentelemetry", "pip", "raydock_runtime", "sklearn", "yaml"),
}
_MULTIPART = "python-multipart"
_FORM_PARTS = (".UploadFile", ".File", ".Form")


def missing_imports(
    modules: list[Module], files: Mapping[str, Path], held: Collection[str], added: Additions
) -> Iterator[Finding]:
    local = {part.partition(".")[0] for name in files for part in name.split("/")}
    known = {*local, *STANDARD_LIBRARY, *_OTHER_NAMES}
    for module in modules:
        for node, name in module.imports:
            top = name.partition(".")[0]
            if node not in module.unguarded or top in known or canonicalize_name(top) in held:
                continue
            if getattr(node, "level", 0):
                continue
            if top in DROPPED and not added.may_bring(DROPPED[top]):
                message = f"the image's Python 3.13 no longer has {top}"
                remedy = f"List {DROPPED[top]} in {added.file}." if DROPPED[top] else ""
                yield module.warning(Code.MISSING_IMPORT, node, message, remedy or "Replace it.")
            elif top not in DROPPED and not added.may_bring_any_module:
                message = f"{top} is neither in the package nor in the image"
                remedy = f"List the library that provides it in {added.file}."
                yield module.warning(Code.MISSING_IMPORT, node, message, remedy)
    if _MULTIPART not in held and not added.may_bring(_MULTIPART):
        message = f"FastAPI needs {_MULTIPART} for a form or an upload, and the image has none"
        remedy = f"List {_MULTIPART} in {added.file}."
        for module in modules:
            if use := next(_form_parameters(module), None):
                yield module.warning(Code.MISSING_IMPORT, use, message, remedy)


def _form_parameters(module: Module) -> Iterator[ast.expr]:
    for signature in module.nodes:
        if isinstance(signature, ast.arguments) and signature in module.unguarded:
            for node in ast.walk(signature):
                if isinstance(node, ast.Name | ast.Attribute):
                    name = module.dotted(node)
                    if name.startswith("fastapi.") and name.endswith(_FORM_PARTS):
                        yield node


def parentless_imports(module: Module, root: Path) -> Iterator[Finding]:
    """`from .helper import x` in a file that Python imports as a module of no package."""
    folder = module.path.parent
    in_code = folder == root / contract.CODE_DIR and not (folder / "__init__.py").exists()
    for node in module.nodes if folder == root or in_code else ():
        if isinstance(node, ast.ImportFrom) and node.level and node in module.unguarded:
            message = f"{module.path.name} has no parent package, so a relative import fails"
            plain = f"from {node.module} import" if node.module else "import"
            remedy = f"Write `{plain} {', '.join(map(ast.unparse, node.names))}`."
            yield replace(
                module.warning(Code.MISSING_IMPORT, node, message, remedy), severity="error"
            )

"""From an application's import path to the deployments that it binds."""

import ast
import copy
import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.documents.spelling import nearest, suggestion
from raydock_runtime.findings import Finding
from raydock_runtime.package.static.calls import Call
from raydock_runtime.package.static.program import Program
from raydock_runtime.package.static.source import import_folders, module_name
from raydock_runtime.package.static.values import (
    UNKNOWN,
    Definition,
    Scope,
    StaticApplication,
    StaticDeployment,
)
from raydock_runtime.requirements.source import requirements_file

# Keys of runtime_env that bring in code from outside the package.
OTHER_CODE = {"working_dir", "py_modules", "pip", "uv", "conda", "container", "image_uri"}

# Makes a finding, from a code, a message and a remedy, at the line of the import path.
Reporter = Callable[..., Finding]


@dataclass(frozen=True)
class Entry:
    # None where the code does not show what it is.
    application: StaticApplication | None
    findings: list[Finding]
    sources: list[Path]


def in_package(root: Path, path: str) -> Path:
    """Where a path that is written for the container lies, with the package at `root`."""
    given = Path(path)
    inside = given.is_relative_to(contract.MODEL_DIR)
    return root / (given.relative_to(contract.MODEL_DIR) if inside else given)


def read_entry(
    root: Path, application: Mapping[str, Any], variables: Mapping[str, str], report: Reporter
) -> Entry:
    import_path = application["import_path"]
    dotted, _, name = import_path.rpartition(":" if ":" in import_path else ".")
    runtime_env = application.get("runtime_env") or {}
    variables = {**variables, **(runtime_env.get("env_vars") or {})}
    folders, elsewhere = _search_path(root, runtime_env, variables)
    program = Program(folders, variables)
    try:
        # A downloaded working_dir comes first on the path, so it may hide the package's module.
        module = None if "working_dir" in elsewhere else program.module(dotted)
        if module is None:
            return Entry(None, [_missing_module(root, dotted, bool(elsewhere), report)], [])
        value = _application(program, module, name, application.get("args") or {}, report)
    except Exception:
        # Too many steps, or code so unusual that it breaks the reading. Neither makes it invalid.
        value = UNKNOWN
    if isinstance(value, StaticApplication):
        return Entry(value, program.findings, program.sources())
    if isinstance(value, Finding):
        return Entry(None, [*program.findings, value], program.sources())
    unread = _unread(f"only running the code tells what {name} is", report)
    return Entry(None, program.findings or [unread], program.sources())


def _search_path(
    root: Path, runtime_env: Mapping[str, Any], variables: Mapping[str, str]
) -> tuple[list[Path], set[str]]:
    """The package's folders on `sys.path`, and the keys that add code from elsewhere."""
    folders, elsewhere = [], set()
    for key in sorted(OTHER_CODE & runtime_env.keys(), reverse=True):
        value = runtime_env[key] or []
        for uri in map(str, value if isinstance(value, list) else [value]):
            if uri.startswith(f"local://{contract.MODEL_DIR}"):
                folder = in_package(root, uri.removeprefix("local://"))
                folders += [folder, folder.parent] if key == "py_modules" else [folder]
            else:
                elsewhere.add(key)
    folders += import_folders(root)
    for entry in filter(None, variables.get("PYTHONPATH", "").split(":")):
        # A file on the path is a zip archive.
        if (folder := in_package(root, entry)).is_relative_to(root) and not folder.is_file():
            folders.append(folder)
        else:
            elsewhere.add("PYTHONPATH")
    return folders, elsewhere


def _application(
    program: Program, module: Scope, name: str, arguments: dict[str, Any], report: Reporter
) -> Any:
    file = module.path.name
    if name not in module.names and not module.open:
        bound = [key for key, value in module.names.items() if isinstance(value, StaticApplication)]
        remedy = f"Add `{name} = MyDeployment.bind()` at the top level of {file}."
        remedy = suggestion(name, bound) if bound else remedy
        return report(Code.MISSING_ATTRIBUTE, f"{file} defines no {name}", remedy)
    match value := program.resolve(module.names.get(name, UNKNOWN)):
        case StaticApplication() if arguments:
            message = f"args go only to a builder function, and {name} is already an application"
            remedy = f"Remove args, or write `def {name}(args)` that returns one."
            return report(Code.INVALID_BUILDER, message, remedy)
        case StaticDeployment() | Definition(node=ast.ClassDef()):
            kind = "deployment" if isinstance(value, StaticDeployment) else "plain class"
            remedy = f"Name an application: `app = {name}.bind()`, with @serve.deployment on it."
            return report(
                Code.NOT_AN_APPLICATION, f"{name} is a {kind}, not an application", remedy
            )
        case Definition(node=ast.FunctionDef(args=signature, lineno=line)):
            parameters = [node for node in ast.walk(signature) if isinstance(node, ast.arg)]
            if len(parameters) != 1:
                message = f"the builder {name} takes {len(parameters)} parameters, and Ray passes 1"
                return report(Code.INVALID_BUILDER, message, f"Write `def {name}(args)`.")
            return program.call(value, Call([copy.deepcopy(arguments)], {}, module.path, line))
    return value


def _missing_module(root: Path, name: str, elsewhere: bool, report: Reporter) -> Finding:
    top = name.partition(".")[0]
    compiled = (path for folder in import_folders(root) for path in _compiled(folder))
    patterns = ("*.py", "*/*.py", "*/*/*.py")
    modules = [module_name(path, root) for each in patterns for path in sorted(root.glob(each))]
    deeper = [module for module in modules if module.endswith(f".{name}")]
    meant = deeper[0] if deeper else nearest(name.removesuffix(".py"), modules)
    if top in compiled or _is_installed(top, root) or (elsewhere and meant in (None, name)):
        return _unread(f"{name} may come from outside the package's source files", report)

    message = f"there is no module {name} in the package"
    remedy = f"Did you mean {meant}?" if meant else f"Add {name.replace('.', '/')}.py to it."
    installs = requirements_file(root) is not None
    # A requirement may provide it, but a name close to a file's is more likely a typo.
    if elsewhere or (installs and not meant):
        message += ", so it must be installed"
        return report(Code.MISSING_MODULE, message, remedy, severity="warning")
    return report(Code.MISSING_MODULE, message, remedy)


def _compiled(folder: Path) -> list[str]:
    return [p.name.partition(".")[0] for kind in ("*.so", "*.pyc") for p in folder.glob(kind)]


def _is_installed(top: str, root: Path) -> bool:
    if not top.isidentifier() or (root / top).is_dir():
        return False
    spec = importlib.util.find_spec(top) if top != "__main__" else None
    return spec is not None and "site-packages" in str(spec.origin)


def _unread(reason: str, report: Reporter) -> Finding:
    message = f"{reason}, so its deployments' names and the options in its code are not checked"
    return report(Code.NOT_CHECKED, message, "`raydock serve` runs it.", severity="note")

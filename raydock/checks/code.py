"""Code that the image cannot run: Ray APIs that are gone, and imports that nothing provides."""

import ast
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from raydock_images import pinned_versions
from raydock_runtime import contract
from raydock_runtime.findings import Finding
from raydock_runtime.package import Package
from raydock_runtime.package.source import parse

_COMPOSE = "Pass the deployment in with .bind(), and await the handle's .remote()."
_BIND = "Name `app = MyDeployment.bind()` in config.yaml; the runtime deploys it."
_HANDLE = "Use ray.serve.handle.DeploymentHandle."
_DRIVER = "Write an ingress deployment that calls the others through handles."
GONE = {
    "ray.serve.get_deployment": _COMPOSE,
    "ray.serve.get_handle": _COMPOSE,
    "ray.serve.list_deployments": "Use serve.status().",
    "ray.serve.connect": _BIND,
    "ray.serve.create_backend": _BIND,
    "ray.serve.create_endpoint": _BIND,
    "ray.serve.accept_batch": "Use @serve.batch.",
    "ray.serve.handle.RayServeHandle": _HANDLE,
    "ray.serve.handle.RayServeSyncHandle": _HANDLE,
    "ray.serve.handle.RayServeDeploymentHandle": _HANDLE,
    "ray.serve.drivers": _DRIVER,
    "ray.serve.deployment_graph": _DRIVER,
    "ray.serve.http_adapters": "Read the Starlette request in __call__, or use @serve.ingress.",
    "ray.serve.air_integrations": "Load the model in a deployment's __init__.",
    "ray.serve.PredictorDeployment": "Load the model in a deployment's __init__.",
    "ray.data.llm.build_llm_processor": "Use ray.data.llm.build_processor.",
}
GONE_METHODS = {"get_handle": _COMPOSE, "deploy": _BIND}

# Modules in the image that are not named as their distributions are.
_OTHER_NAMES = {
    *("PIL", "attr", "cv2", "dateutil", "dotenv", "functorch", "google", "grpc", "markdown_it"),
    *("opentelemetry", "raydock_runtime", "sklearn", "yaml"),
}
_HANDLE_GETTERS = ("get_app_handle", "get_deployment_handle", "get_handle")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def code_findings(package: Package, files: Mapping[str, Path]) -> Iterator[Finding]:
    """For the application's own files, and those that they import from the package."""
    modules = _reachable(package.sources, files)
    deployments = {name for module in modules for name in module.deployments()}
    for module in modules:
        yield from module.gone_apis(deployments)
        yield from module.blocking_gets()
    if package.requirements is None and not _installs_more(package):
        local = {part.partition(".")[0] for name in files for part in name.split("/")}
        known = {*local, *sys.stdlib_module_names, *_OTHER_NAMES}
        held = pinned_versions()
        for module in modules:
            for name, node in module.plain_imports():
                if name not in known and canonicalize_name(name) not in held:
                    yield Finding(
                        "warning",
                        f"{name} is neither in the package nor in the image",
                        f"List the library that provides it in {contract.REQUIREMENTS_FILE}.",
                        module.path,
                        node.lineno,
                    )


def _installs_more(package: Package) -> bool:
    def brings_code(value: object) -> bool:
        if isinstance(value, list):
            return any(map(brings_code, value))
        return isinstance(value, dict) and (
            bool(value.keys() & {"pip", "uv", "conda", "py_modules", "working_dir", "PYTHONPATH"})
            or any(map(brings_code, value.values()))
        )

    return brings_code(package.config)


def _reachable(sources: Collection[Path], files: Mapping[str, Path]) -> list["_Module"]:
    """Training scripts, clients and tests ride along in many packages, and never run there."""
    by_name: dict[str, list[Path]] = {}
    for name, path in files.items():
        if name.endswith(".py"):
            dotted = name.removeprefix(f"{contract.CODE_DIR}/").removesuffix(".py")
            by_name.setdefault(dotted.replace("/", ".").removesuffix(".__init__"), []).append(path)
    modules, pending, seen = [], list(dict.fromkeys(sources)), set(sources)
    while pending:
        if isinstance(tree := parse(path := pending.pop()), ast.Module):
            modules.append(module := _Module(path, tree))
            wanted = {p for name in module.imported() for p in by_name.get(name, ())} - seen
            seen |= wanted
            pending += sorted(wanted)
    return modules


class _Module:
    def __init__(self, path: Path, tree: ast.Module) -> None:
        self.path = path
        self.nodes = list(ast.walk(tree))
        # What sits in an `if` or a `try` may never run, or may fail on purpose.
        self.unguarded = set(_unguarded(tree))
        self.aliases = {
            alias.asname or alias.name: name
            for node in self.nodes
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias, name in zip(node.names, _names(node), strict=True)
        }

    def imported(self) -> Iterator[str]:
        for name in self.aliases.values():
            yield from (name, name.rpartition(".")[0])

    def plain_imports(self) -> Iterator[tuple[str, ast.stmt]]:
        for node in self.nodes:
            if isinstance(node, ast.Import | ast.ImportFrom) and node in self.unguarded:
                tops = dict.fromkeys(name.partition(".")[0] for name in _names(node))
                yield from ((top, node) for top in tops if top)

    def deployments(self) -> Iterator[str]:
        for node in self.nodes:
            if isinstance(node, ast.ClassDef | _Function) and self._is_deployment(node):
                yield node.name

    def gone_apis(self, deployments: set[str]) -> Iterator[Finding]:
        for node in self.nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in _names(node):
                    for gone in {name, name.rpartition(".")[0]} & GONE.keys():
                        yield self._gone(gone, GONE[gone], node)
            elif isinstance(node, ast.Attribute):
                steps = _steps(node)
                if (name := self._dotted(node)) in GONE:
                    yield self._gone(name, GONE[name], node)
                elif steps[0] in deployments and steps[1:-1] in ([], ["options"]):
                    if remedy := GONE_METHODS.get(node.attr):
                        yield self._gone(f"{steps[0]}.{node.attr}()", remedy, node)

    def blocking_gets(self) -> Iterator[Finding]:
        """`ray.get` in a method that calls a handle. It could be an actor's, hence a warning."""
        for owner in self.nodes:
            if not (isinstance(owner, ast.ClassDef) and self._is_deployment(owner)):
                continue
            handles = set(_handle_attributes(owner))
            for method in owner.body:
                calls = [node for node in ast.walk(method) if isinstance(node, ast.Call)]
                chains = [_steps(call.func) for call in calls]
                if any(c[0] == "self" and c[-1] == "remote" and c[1] in handles for c in chains):
                    for call in calls:
                        if self._dotted(call.func) == "ray.get":
                            message = "ray.get no longer takes the result of a deployment's handle"
                            remedy = "Await it, or several with asyncio.gather, in an async method."
                            yield Finding("warning", message, remedy, self.path, call.lineno)

    def _gone(self, what: str, remedy: str, node: ast.stmt | ast.expr) -> Finding:
        finding = Finding("warning", f"{what} is gone from Ray", remedy, self.path, node.lineno)
        certain = node in self.unguarded
        return replace(finding, severity="error", tolerated=True) if certain else finding

    def _is_deployment(self, node: ast.ClassDef | _Function) -> bool:
        return "ray.serve.deployment" in map(self._dotted, node.decorator_list)

    def _dotted(self, node: ast.expr) -> str:
        first, *rest = _steps(node)
        return ".".join([self.aliases.get(first, first), *rest])


def _unguarded(tree: ast.Module) -> Iterator[ast.AST]:
    pending: list[ast.AST] = [tree]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, ast.If | ast.IfExp | ast.Try):
            pending += ast.iter_child_nodes(node)


def _names(node: ast.Import | ast.ImportFrom) -> list[str]:
    """In full. A relative import's start with a dot."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [f"{'.' * node.level}{node.module or ''}.{alias.name}" for alias in node.names]


def _steps(node: ast.expr) -> list[str]:
    """`a.b(x).c` gives a, b and c."""
    steps = []
    while isinstance(node, ast.Attribute | ast.Call):
        if isinstance(node, ast.Attribute):
            steps.append(node.attr)
        node = node.func if isinstance(node, ast.Call) else node.value
    return [node.id if isinstance(node, ast.Name) else "", *reversed(steps)]


def _handle_attributes(owner: ast.ClassDef) -> Iterator[str]:
    for method in owner.body:
        if not (isinstance(method, _Function) and method.name == "__init__"):
            continue
        given = {parameter.arg for parameter in method.args.args[1:]}
        for node in ast.walk(method):
            match node:
                case ast.Assign(targets=[ast.Attribute(attr=attribute)], value=value):
                    steps = _steps(value)
                    if steps[0] in given or steps[-1] in _HANDLE_GETTERS:
                        yield attribute

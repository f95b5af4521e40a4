"""The POST routes of a FastAPI ingress, where the code shows all of them."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from raydock.checks.package.modules import Module, steps
from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding
from raydock_runtime.serving.layout import Layout

_NO_POST = {"get", "put", "patch", "delete", "head", "options", "websocket"}
_NO_ROUTE = {"on_event", "exception_handler", "add_exception_handler"}


def post_routes(modules: Sequence[Module], deployments: Collection[str]) -> tuple[str, ...] | None:
    """None unless exactly one of `deployments` is an ingress, and nothing else adds a route."""
    found = [
        (module, decorator)
        for module in modules
        for node in module.nodes
        if isinstance(node, ast.ClassDef) and node.name in deployments
        for decorator in node.decorator_list
        if isinstance(decorator, ast.Call) and module.dotted(decorator) == "ray.serve.ingress"
    ]
    match found:
        case [(module, ast.Call(args=[ast.Name() as app]))]:
            own = f".{module.path.stem}"
            imported = (f".{name}" for other in modules for _, name in other.imports)
            if not any(name.endswith((own, f"{own}.{app.id}")) for name in imported):
                return _routes_of(app, module)
    return None


def _routes_of(app: ast.Name, module: Module) -> tuple[str, ...] | None:
    routes: list[str] = []
    understood: set[ast.AST] = {app}
    made = False
    for node in module.nodes:
        match node:
            case ast.Assign(targets=[ast.Name() as name], value=ast.Call() as call):
                plain = {each.arg for each in call.keywords}.isdisjoint(
                    {"routes", "root_path", None}
                )
                if name.id == app.id and module.dotted(call) == "fastapi.FastAPI" and plain:
                    understood.add(name)
                    made = True
            case ast.Call(func=ast.Attribute(value=ast.Name() as name, attr=method)):
                first = node.args[0] if node.args else None
                if name.id != app.id:
                    continue
                if method == "post" and isinstance(first, ast.Constant):
                    routes.append(str(first.value))
                elif method not in _NO_POST | _NO_ROUTE and not _adds_cors(method, first):
                    continue
                understood.add(name)
    uses = {node for node in module.nodes if isinstance(node, ast.Name) and node.id == app.id}
    return tuple(routes) if made and uses <= understood else None


def _adds_cors(method: str, middleware: ast.expr | None) -> bool:
    """Any other middleware may rewrite the path."""
    return method == "add_middleware" and bool(middleware and "CORS" in steps(middleware)[-1])


def invocation_findings(routes: Sequence[str], layout: Layout) -> Iterator[Finding]:
    if len(layout.routes) != 1:
        return
    [prefix] = (prefix.rstrip("/") for prefix in layout.routes.values())
    target = layout.invocation_route.partition("?")[0]
    if not any(re.fullmatch(_pattern(prefix + route), target) for route in routes):
        message = (
            f"{contract.SAGEMAKER_INVOKE_PATH} goes to {target}, where the ingress takes no POST"
        )
        remedy = "Give the ingress a POST route there."
        if routes:
            remedy = f"Put `{contract.ROUTE}: {prefix}{routes[0]}` under the service's `env`."
        yield Finding("warning", message, remedy, code=Code.HTTP_SETTING)


def _pattern(route: str) -> str:
    pieces = re.split(r"(\{[^}]*\})", route)
    wild = {True: ".*", False: "[^/]+"}
    return "".join(wild[p.endswith(":path}")] if p[:1] == "{" else re.escape(p) for p in pieces)

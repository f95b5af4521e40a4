"""Follows a package's code as far as its syntax tree allows. Nothing here runs that code."""

import ast
import builtins
import operator
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from raydock_runtime.findings import Finding
from raydock_runtime.package.static import calls, source
from raydock_runtime.package.static.calls import Call, Method
from raydock_runtime.package.static.values import (
    UNKNOWN,
    Definition,
    Imported,
    Scope,
    StaticDeployment,
    forget_contents,
    is_plain,
)

MAX_STEPS = 100_000
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
}
_NO_RETURN = object()


class Program:
    """The modules in some folders. Past `MAX_STEPS` expressions, its methods raise
    `RecursionError`, as they do for code that is nested too deeply."""

    def __init__(self, folders: Sequence[Path], variables: Mapping[str, str]) -> None:
        self.folders = folders
        self.findings: list[Finding] = []
        self._variables = variables
        self._modules: dict[str, Scope | None] = {}
        # Modules that some file assigns into, as in `settings.GPUS = 0` or `os.environ[...] = `.
        self._patched: tuple[str, ...] = ()
        self._steps = 0

    def module(self, name: str) -> Scope | None:
        """A module's names after its last line, or `None` where it is not in the folders."""
        if name in self._modules:
            return self._modules[name]
        self._modules[name] = None
        if (path := source.find_module(name, self.folders)) is None:
            return None
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        tree = source.parse(path)
        if isinstance(tree, Finding):
            self.findings.append(tree)
            self._modules[name] = Scope(path, package, frozenset(), open=True)
            return self._modules[name]
        scope = self._modules[name] = Scope(path, package, source.volatile_names(tree))
        scope.names = {**dict.fromkeys(scope.volatile, UNKNOWN), "__name__": name}
        self._run(tree.body, scope)
        scope.open |= "__getattr__" in scope.names or source.makes_names_dynamically(tree)
        return scope

    def sources(self) -> list[Path]:
        """The files that have been read so far."""
        return [module.path for module in self._modules.values() if module]

    def resolve(self, value: Any) -> Any:
        """The value behind an import, where the package defines it."""
        if not isinstance(value, Imported):
            return value
        if value.name.startswith(self._patched) and not value.name.startswith("ray."):
            return UNKNOWN
        owner, _, name = value.name.rpartition(".")
        if (module := self.module(owner)) is None:
            return value
        found = module.names.get(name, value)
        return value if found == value else self.resolve(found)

    def call(self, callee: Any, call: Call) -> Any:
        if not (isinstance(callee, Definition) and isinstance(callee.node, ast.FunctionDef)):
            return calls.result(callee, call, self._variables)
        signature, scope = callee.node.args, callee.scope.child()
        names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        # Python evaluates defaults at the definition, whose names may have changed since.
        defaults = [d.value if isinstance(d, ast.Constant) else UNKNOWN for d in signature.defaults]
        given = {
            **dict(zip(reversed(names), reversed(defaults), strict=False)),
            **dict(zip(names, call.arguments, strict=False)),
            **call.keywords,
        }
        exact = UNKNOWN not in call.keywords and not any(a is UNKNOWN for a in call.arguments)
        for node in ast.walk(signature):
            if isinstance(node, ast.arg):
                scope.bind(node.arg, given.get(node.arg, UNKNOWN) if exact else UNKNOWN)
        returned = self._run(callee.node.body, scope)
        return UNKNOWN if returned is _NO_RETURN else returned

    def _run(self, block: Sequence[ast.stmt], scope: Scope) -> Any:
        for statement in block:
            if (returned := self._step(statement, scope)) is not _NO_RETURN:
                return returned
        return _NO_RETURN

    def _step(self, statement: ast.stmt, scope: Scope) -> Any:
        match statement:
            case ast.Import(names=aliases):
                for alias in aliases:
                    name = alias.name if alias.asname else alias.name.partition(".")[0]
                    self._bind_import(alias.asname or name, name, scope)
            case ast.ImportFrom():
                self._import_from(statement, scope)
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ):
                scope.bind(name, self._value(value, scope))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                scope.bind(statement.name, self._define(statement, scope))
            case ast.Return(value=ast.expr() as value):
                return self._value(value, scope)
            case ast.If() if is_plain(test := self._value(statement.test, scope)):
                return self._run(statement.body if test else statement.orelse, scope)
            case _:
                self._pass_over(statement, scope)
                if scope.parent and any(isinstance(n, ast.Return) for n in ast.walk(statement)):
                    return UNKNOWN
        return _NO_RETURN

    def _pass_over(self, node: ast.AST, scope: Scope) -> None:
        """Forgets all that `node` might change."""
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name) and not isinstance(node, ast.expr | ast.Assert):
                forget_contents(self._look_up(inner.id, scope))
        for name in source.renamed_names(node):
            if isinstance(self._look_up(name, scope), Definition):
                scope.names[name] = UNKNOWN
        for name in source.bound_names(node):
            scope.names[name] = UNKNOWN
            if name == "*":
                scope.open = True

    def _bind_import(self, name: str, dotted: str, scope: Scope) -> None:
        if name in scope.volatile:
            forget_contents(self.resolve(Imported(dotted)))
            self._patched += (f"{dotted}.",)
        scope.bind(name, Imported(dotted))

    def _import_from(self, statement: ast.ImportFrom, scope: Scope) -> None:
        start = scope.package.rsplit(".", statement.level - 1)[0] if statement.level else ""
        owner = ".".join(filter(None, (start, statement.module)))
        for alias in statement.names:
            if alias.name != "*":
                self._bind_import(alias.asname or alias.name, f"{owner}.{alias.name}", scope)
            elif module := self.module(owner):
                scope.open |= module.open
                for name in [name for name in module.names if not name.startswith("__")]:
                    scope.bind(name, module.names[name])
            else:
                scope.open = True

    def _define(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, scope: Scope
    ) -> Any:
        members: list[Any] = []
        if isinstance(node, ast.ClassDef):
            body = scope.child()
            self._run(node.body, body)
            members = [*(self._value(base, scope) for base in node.bases), *body.names.values()]
        batches = tuple(b for m in members if isinstance(m, Definition) for b in m.batches)
        value: Any = Definition(node, scope, batches)
        for decorator in reversed(node.decorator_list):
            call = Call([value], {}, scope.path, decorator.lineno)
            value = self.call(self._value(decorator, scope), call)
        return value

    def _look_up(self, name: str, scope: Scope) -> Any:
        if name in scope.names:
            return scope.names[name]
        if scope.parent:
            return self._look_up(name, scope.parent)
        return Imported(f"builtins.{name}") if hasattr(builtins, name) else UNKNOWN

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise RecursionError
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Name(id=name):
                return self.resolve(self._look_up(name, scope))
            case ast.Attribute():
                return self._attribute(self._value(node.value, scope), node.attr)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self._value(item, scope) for item in items]
            case ast.Dict():
                keys = [key and self._value(key, scope) for key in node.keys]
                return self._mapping(keys, node.values, scope)
            case ast.Call():
                callee = self._value(node.func, scope)
                arguments = [self._value(argument, scope) for argument in node.args]
                names = [keyword.arg for keyword in node.keywords]
                keywords = self._mapping(names, [k.value for k in node.keywords], scope)
                return self.call(callee, Call(arguments, keywords, scope.path, node.lineno))
            case ast.Subscript():
                return self._item(self._value(node.value, scope), self._value(node.slice, scope))
            case ast.IfExp() if is_plain(test := self._value(node.test, scope)):
                return self._value(node.body if test else node.orelse, scope)
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                left, right = self._value(node.left, scope), self._value(node.right, scope)
                return _arithmetic(_ARITHMETIC[type(op)], left, right)
            case ast.Compare(ops=[op], comparators=[other]) if type(op) in _COMPARISONS:
                sides = [self._value(node.left, scope), self._value(other, scope)]
                return calls.attempt(_COMPARISONS[type(op)], *sides) if is_plain(sides) else UNKNOWN
        self._pass_over(node, scope)
        return UNKNOWN

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Imported):
            return self.resolve(Imported(f"{owner.name}.{name}"))
        return Method(owner, name) if isinstance(owner, StaticDeployment | dict) else UNKNOWN

    def _item(self, owner: Any, key: Any) -> Any:
        mapping = self._variables if owner == Imported("os.environ") else owner
        if isinstance(mapping, Mapping) and isinstance(key, str) and UNKNOWN not in list(mapping):
            return mapping.get(key, UNKNOWN)
        return UNKNOWN

    def _mapping(self, keys: list[Any], values: list[ast.expr], scope: Scope) -> dict[Any, Any]:
        """A key of `None` stands for `**`."""
        mapping: dict[Any, Any] = {}
        for key, node in zip(keys, values, strict=True):
            value = self._value(node, scope)
            if isinstance(key, str):
                mapping[key] = value
            elif key is None and isinstance(value, dict) and UNKNOWN not in value:
                mapping.update(value)
            else:
                mapping = {**dict.fromkeys(mapping, UNKNOWN), UNKNOWN: UNKNOWN}
        return mapping


def _arithmetic(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if not (isinstance(left, int | float) and isinstance(right, int | float)):
        return UNKNOWN
    # Floats overflow at once, where `9**9**9` in integers would take hours.
    rough = calls.attempt(lambda: operation(float(left), float(right)))
    return operation(left, right) if isinstance(rough, float) and abs(rough) < 2**63 else UNKNOWN

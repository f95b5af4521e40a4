"""What an expression in a model's code can be known to be, without running it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class Unknown:
    """A value that only running the code would give."""


UNKNOWN = Unknown()


@dataclass(eq=False)
class Scope:
    """The names of a module, a class body or one call."""

    path: Path
    # The dotted name where its relative imports start.
    package: str
    # Names that the file changes in place or from another scope, and so never known.
    volatile: frozenset[str]
    parent: "Scope | None" = None
    names: dict[str, Any] = field(default_factory=dict)
    # Whether it may hold more names than these.
    open: bool = False

    def child(self) -> "Scope":
        return Scope(self.path, self.package, self.volatile, parent=self)

    def bind(self, name: str, value: Any) -> None:
        if name in self.volatile:
            forget_contents(value)
            value = UNKNOWN
        self.names[name] = value


@dataclass(frozen=True)
class Imported:
    """A dotted name: a module or something in one, looked up only when it is used."""

    name: str


@dataclass(frozen=True)
class Definition:
    """A plain class or function."""

    node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
    scope: Scope
    batches: tuple["BatchDecorator", ...] = ()


@dataclass(frozen=True)
class BatchDecorator:
    """One use of `@serve.batch`."""

    size: int
    path: Path
    line: int


@dataclass(frozen=True)
class Layer:
    """Options from one place: the decorator, a call of `.options()`, or the config."""

    options: dict[str, Any]
    path: Path
    line: int | None


@dataclass(frozen=True)
class StaticDeployment:
    name: str | Unknown
    layers: tuple[Layer, ...]
    batches: tuple[BatchDecorator, ...]


@dataclass(frozen=True, eq=False)
class StaticApplication:
    deployment: StaticDeployment
    arguments: list[Any]


def parts(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """`value` and all that it holds, each once, the innermost first."""
    seen = set() if seen is None else seen
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, StaticApplication):
        yield from parts(value.arguments, seen)
    elif isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from parts(part, seen)
    yield value


def is_plain(value: Any) -> bool:
    """Whether it is known data, through and through."""
    return all(isinstance(part, str | int | float | dict | list | None) for part in parts(value))


def forget_contents(value: Any) -> None:
    """Forgets what a container holds, under every name that it has: unread code may change it."""
    if isinstance(value, dict):
        held = list(value.values())
        value.clear()
        value[UNKNOWN] = UNKNOWN
    elif isinstance(value, list):
        held, value[:] = list(value), [UNKNOWN]
    else:
        return
    for part in held:
        forget_contents(part)

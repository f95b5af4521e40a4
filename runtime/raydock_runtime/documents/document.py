"""A YAML file that remembers the line of everything in it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding, RaydockError, Severity

Location = tuple[Any, ...]

MAX_BYTES = 2**20
MAX_DEPTH = 64
MAX_VALUES = 100_000

# What comes along from word processors and web pages: a pattern, its name, and what to write.
_LOOKALIKES = (
    (r"^ *(- +)?\u00a0|^[^#\"']*?:\u00a0", "a no-break space", "an ordinary space"),
    (r"^ *(- +)?([\w.-]+: +)?[\u201c\u2018]", "a curly quote", "a straight quote"),
    (r"^ *[\u2013\u2014\u2022] ", "a long dash or a bullet", "a hyphen"),
    (r"^```", "a Markdown code fence", "an empty line"),
)


@dataclass(frozen=True)
class Document:
    path: Path
    data: dict[str, Any]
    # Mistakes that did not stop the reading.
    findings: tuple[Finding, ...] = ()
    root: yaml.Node | None = None
    # Where each value that an alias repeats begins, in characters.
    anchors: frozenset[int] = frozenset()

    def source(self, location: Sequence[Any]) -> "Document":
        """The file that sets `location`. It is another only where several files are merged."""
        return self

    def depth(self, location: Sequence[Any]) -> int:
        """How many steps of `location` the file has."""
        return len(self._trail(location))

    def is_blank(self, location: Sequence[Any]) -> bool:
        """Whether the key has nothing after it, not even `null` or quotes."""
        trail = self._trail(location)
        node = trail[-1][1] if trail and len(trail) == len(location) else None
        return isinstance(node, yaml.ScalarNode) and not (node.value or node.style)

    def line(self, location: Sequence[Any]) -> int | None:
        """The line of the key or item at `location`, or of the nearest one around it."""
        trail = self._trail(location)
        return trail[-1][0].start_mark.line + 1 if trail else None

    def text(self, location: Sequence[Any]) -> str | None:
        """A scalar as it was typed: `1.10` and `007`, where `data` holds 1.1 and 7."""
        trail = self._trail(location)
        node = trail[-1][1] if trail and len(trail) == len(location) else None
        return str(node.value) if isinstance(node, yaml.ScalarNode) else None

    def is_template(self, location: Sequence[Any]) -> bool:
        """Whether the value at `location` holds an anchor that an alias uses."""
        trail = self._trail(location)
        if not trail:
            return False
        key, value = trail[-1]
        return any(key.start_mark.index < at < value.end_mark.index for at in self.anchors)

    def finding(
        self,
        code: Code,
        location: Sequence[Any],
        message: str,
        remedy: str = "",
        *,
        severity: Severity = "error",
        tolerated: bool = False,
    ) -> Finding:
        path = self.source(location).path
        return Finding(severity, message, remedy, path, self.line(location), tolerated, code=code)

    def reporter(self, location: Sequence[Any]) -> Callable[..., Finding]:
        """`finding`, with its location filled in."""
        return lambda code, *words, **flags: self.finding(code, location, *words, **flags)

    def _trail(self, location: Sequence[Any]) -> list[tuple[yaml.Node, yaml.Node]]:
        trail, node = [], self.source(location).root
        for step in location:
            if isinstance(node, yaml.MappingNode):
                found = [pair for pair in node.value if pair[0].value == str(step)]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                found = [(item, item) for item in node.value[step : step + 1]]
            else:
                found = []
            if not found:
                break
            trail.append(found[-1])
            node = found[-1][1]
        return trail


class _Loader(yaml.SafeLoader):
    def need_more_tokens(self) -> bool:
        # The scanner slows with each open bracket, long before the parser's stack runs out.
        if self.flow_level > MAX_DEPTH:
            raise RecursionError
        return bool(super().need_more_tokens())


def read_document(path: Path) -> Document:
    """Reads a file that holds one YAML mapping, or raises `RaydockError` with the cause."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        fault = f"cannot be read: {error.strerror}"
        raise _refusal(path, None, fault, "Check the path.", Code.UNREADABLE_FILE) from None
    if len(content) > MAX_BYTES:
        raise _too_large(path, "is over 1 MiB")
    try:
        loader = _Loader(content)
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise _refusal(path, line, "is not UTF-8 text", "Save it as UTF-8.") from None

    lines = loader.buffer.splitlines()
    try:
        return _load(path, loader, lines)
    except yaml.MarkedYAMLError as error:
        raise RaydockError.of([_syntax_error(path, error, lines)]) from None
    except RecursionError:
        raise _too_deep(path) from None
    except (ValueError, LookupError, AttributeError) as error:
        raise _refusal(path, None, f"has a bad value: {error}", "Put it in quotes.") from None


def _load(path: Path, loader: yaml.SafeLoader, lines: list[str]) -> Document:
    documents = [loader.get_node() for _ in iter(loader.check_node, False)]
    nodes = [node for node in documents if node and node.value != ""]
    if not nodes:
        raise _refusal(path, None, "is empty", "Write its settings, one `key: value` to a line.")
    root = nodes[0]
    if len(nodes) > 1:
        line = nodes[1].start_mark.line + 1
        raise _refusal(path, line, "has a second YAML document", "Remove the --- above it.")
    if not isinstance(root, yaml.MappingNode) or not root.tag.endswith(":map"):
        raise _refusal(path, 1, "is not a YAML mapping", "Write one `key: value` to a line.")

    every = list(_walk(path, root))
    quoted = {
        number
        for node in every
        if isinstance(node, yaml.ScalarNode) and node.style
        for number in range(node.start_mark.line + 1, node.end_mark.line + 1)
    }
    findings = [
        *(finding for node in every for finding in _repeated_keys(path, node)),
        *list(_lookalikes(path, lines, skip=quoted))[:1],
    ]
    anchors = frozenset(node.start_mark.index for node, uses in Counter(every).items() if uses > 1)
    data = loader.construct_document(root)
    return Document(path, data, tuple(dict.fromkeys(findings)), root, anchors)


def _walk(path: Path, root: yaml.Node) -> Iterator[yaml.Node]:
    """Every node, with aliases expanded, so that a few lines cannot stand for gigabytes."""
    pending = [(root, 1)]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise _too_deep(path)
        yield node
        if isinstance(node, yaml.MappingNode):
            pending += [(child, depth + 1) for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            pending += [(child, depth + 1) for child in node.value]
        if len(pending) > MAX_VALUES:
            break
    raise _too_large(path, f"has over {MAX_VALUES:,} values, counting aliases")


def _repeated_keys(path: Path, node: yaml.Node) -> Iterator[Finding]:
    if not isinstance(node, yaml.MappingNode):
        return
    seen: dict[str, int] = {}
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value == "<<":
            continue
        line = key.start_mark.line + 1
        if key.value in seen:
            message = f"{key.value} is repeated, which discards the one on line {seen[key.value]}"
            remedy = "Merge the two, or rename one."
            yield Finding("error", message, remedy, path, line, True, code=Code.REPEATED_KEY)
        seen[key.value] = line


def _lookalikes(path: Path, lines: list[str], skip: set[int]) -> Iterator[Finding]:
    for line, text in enumerate(lines, 1):
        for pattern, wrong, right in _LOOKALIKES:
            if line - 1 not in skip and re.search(pattern, text):
                message = f"this line has {wrong}, which is not YAML's punctuation"
                remedy = f"Replace each one in the file with {right}."
                yield Finding("warning", message, remedy, path, line, code=Code.LOOKALIKE_CHARACTER)


def _syntax_error(path: Path, error: yaml.MarkedYAMLError, lines: list[str]) -> Finding:
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    if "'\\t'" in str(error.problem):
        message, remedy = "YAML does not allow a tab here", "Replace each tab with spaces."
        return Finding("error", message, remedy, path, line, code=Code.INVALID_YAML)
    if cause := next(_lookalikes(path, lines[:line], skip=set()), None):
        return replace(cause, severity="error")
    start = error.context_mark
    context = f" ({error.context} on line {start.line + 1})" if start and error.context else ""
    return Finding(
        "error",
        f"not valid YAML: {error.problem}{context}",
        "Check the indentation and the space after each colon, here and just above. "
        "Quote a value that contains `: ` or starts with a symbol; start a title with #.",
        path,
        line,
        code=Code.INVALID_YAML,
    )


def _too_deep(path: Path) -> RaydockError:
    return _too_large(path, f"is nested over {MAX_DEPTH} levels deep", "Flatten it.")


def _too_large(
    path: Path, fault: str, remedy: str = "Keep large data in a file of its own."
) -> RaydockError:
    return _refusal(path, None, fault, remedy, Code.YAML_TOO_LARGE)


def _refusal(
    path: Path, line: int | None, fault: str, remedy: str, code: Code = Code.INVALID_YAML
) -> RaydockError:
    return RaydockError.of([Finding("error", f"the file {fault}", remedy, path, line, code=code)])

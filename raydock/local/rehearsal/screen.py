"""What a rehearsal shows: a spinner on a terminal, and plain lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import indent

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


class Screen:
    def __init__(self) -> None:
        # Answers and logs are users' text, in which nothing is markup.
        self._console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)

    def heading(self, text: str) -> None:
        self._console.print(text, style="bold")

    def say(self, text: object, style: str | None = None) -> None:
        self._console.print(indent(str(text), "  "), style=style)

    def untried(self, what: str) -> None:
        self.say(f"Not rehearsed: {what}", "yellow")

    @contextmanager
    def step(self, doing: str) -> Iterator[None]:
        if not self._console.is_terminal:
            self.say(f"{doing}...")
            yield
            return
        columns = SpinnerColumn(), TextColumn(doing, markup=False), TimeElapsedColumn()
        with Progress(*columns, console=self._console, transient=True) as progress:
            progress.add_task(doing, total=None)
            yield

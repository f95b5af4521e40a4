"""A bar at a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from raydock_runtime.batch.tally import Tally

LOG_SECONDS = 30


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(earlier: Tally, total: int) -> Iterator[Callable[[Tally], None]]:
    """Yields a function to call with the whole job's tally whenever it grows."""
    console, logged = Console(stderr=True), -float("inf")
    columns = ("{task.description}", BarColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=console, disable=not console.is_terminal, transient=True
    ) as bar:
        task = bar.add_task("Loading the model", total=total, completed=earlier.rows)

        def show(tally: Tally) -> None:
            nonlocal logged
            text = f"{tally.rows:,} of {total:,} rows, {tally.errors:,} errors"
            bar.update(task, description=text, completed=tally.rows)
            if bar.disable and time.monotonic() - logged >= LOG_SECONDS:
                say(text)
                logged = time.monotonic()

        yield show

"""How handlers and scenarios talk: through files in the folder that EVENTS names."""

import asyncio
import json
import os
from contextlib import contextmanager
from pathlib import Path

from ray import serve


def file(name):
    return Path(os.environ["EVENTS"], name)


def note(name, value=None):
    draft = file(f"draft-{name}-{os.getpid()}")
    draft.write_text(json.dumps(os.getpid() if value is None else value))
    draft.rename(file(name))


def note_replica():
    note(f"{serve.get_replica_context().app_name}.replica.{os.getpid()}")


@contextmanager
def noting(name):
    note(f"{name}.started")
    try:
        yield
    except (asyncio.CancelledError, GeneratorExit):
        note(f"{name}.cancelled")
        raise
    note(f"{name}.finished")


async def release(name):
    while not file(f"{name}.released").exists():
        await asyncio.sleep(0.02)


def replicas_wanted(context):
    """An autoscaling policy that a scenario sets."""
    wanted = file(f"{context.app_name}.wanted")
    return (int(wanted.read_text() or 1) if wanted.exists() else 1), {}

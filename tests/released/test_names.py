"""What a program written against a release relies on. names.json only grows."""

import importlib.util
import inspect
import json
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

NAMES = json.loads(Path(__file__).with_name("names.json").read_text())


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=pytest.mark.slow) if "raydock_stacks" in n else n for n in NAMES],
)
def test_a_public_name_takes_the_arguments_that_it_took(name):
    module, _, attribute = name.partition(":")
    assert attribute.partition(".")[0] in pkgutil.resolve_name(module).__all__
    found, before = pkgutil.resolve_name(name), NAMES[name]
    if before is None:
        return
    signature = inspect.signature(found)
    positional = before["positional"]
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind(**dict.fromkeys(before["required"]))
    signature.bind(*positional, **dict.fromkeys(before["keyword"]))


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("raydock --help", 0, "rehearse"),
        ("raydock.environment.schema", 0, '"services"'),
        ("raydock_runtime one two", 1, "expected one argument at most"),
        ("raydock_runtime.batch --help", 0, "Usage"),
        ("raydock_runtime.requirements .", 0, ""),
    ],
)
def test_a_module_still_runs(words, status, said, tmp_path):
    command = [sys.executable, "-m", *words.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    assert said in result.stdout


def test_the_health_check_still_runs():
    command = [sys.executable, "-m", "raydock_runtime.healthcheck"]
    result = subprocess.run(command, capture_output=True, text=True)
    # Its status depends on whether a runtime is serving on this machine.
    assert (result.returncode in (0, 1), result.stderr) == (True, "")


def test_the_catalogs_generator_is_where_it_was():
    # Running it would rewrite the catalog.
    assert importlib.util.find_spec("raydock.catalog.generate")

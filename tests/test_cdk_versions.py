"""The library and the CLI move together. test_cdk_cli.py runs the pinned pair."""

import json
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]


def test_a_fresh_install_gets_no_later_library_than_the_tested_one():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [wanted] = (each.specifier for each in map(Requirement, listed) if each.name == "aws-cdk-lib")
    tested = Version(version("aws-cdk-lib"))
    assert tested in wanted
    assert f"{tested.major}.{tested.minor + 1}.0" not in wanted


def test_a_new_project_gets_exactly_the_tested_cli():
    ours, theirs = (
        json.loads((folder / "package.json").read_text())["devDependencies"]["aws-cdk"]
        for folder in (ROOT, ROOT / "raydock/scaffold/template")
    )
    assert theirs == ours == str(Version(ours))

"""Fixtures that write a package or a project. A conftest.py imports those that it needs."""

import textwrap

import pytest

from tests.samples import CONFIG, DEPLOYMENT, ENVIRONMENT


@pytest.fixture
def write(tmp_path):
    """Writes files, given by name, under the test's folder."""

    def write(files, under=""):
        for name, content in files.items():
            path = tmp_path / under / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                content = textwrap.dedent(content).lstrip("\n").encode()
            path.write_bytes(content)
        return tmp_path / under

    return write


@pytest.fixture
def package(write):
    """A valid package in model/, with some files replaced or added. `None` leaves one out."""

    def package(config=CONFIG, code=DEPLOYMENT, files=None):
        every = {"config.yaml": config, "deployment.py": code, **(files or {})}
        return write({name: text for name, text in every.items() if text is not None}, "model")

    return package


@pytest.fixture
def project(write, package, tmp_path, monkeypatch):
    """A project as the working folder, with that package and environments/dev.yaml."""

    def project(environment=ENVIRONMENT, **changes):
        package(**changes)
        monkeypatch.chdir(tmp_path)
        return write({"cdk.json": "{}", "environments/dev.yaml": environment})

    return project

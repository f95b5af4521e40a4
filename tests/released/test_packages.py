"""Packages of the first release that hold a file to which a later one gives a meaning."""

import pytest

from raydock.checks import check_package
from raydock_runtime.package import read_package
from tests.entries import write_package

FOR_OLD_PYTHON = '[project]\nname = "m"\nversion = "1"\nrequires-python = "<3.9"\n'


@pytest.mark.parametrize(
    "files",
    [
        {"llm.yaml": "settings: of the model's own"},
        {"pyproject.toml": FOR_OLD_PYTHON},
        {"pyproject.toml": FOR_OLD_PYTHON, "uv.lock": "version = 1", "code/requirements.txt": ""},
    ],
    ids=["llm.yaml", "pyproject.toml", "a lock, set aside as the docs say"],
)
def test_it_is_served_as_before(tmp_path, files):
    (write_package(tmp_path) / "code").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    package = read_package(tmp_path)

    assert [finding for finding in check_package(tmp_path) if finding.severity == "error"] == []
    assert (package.needs_vllm, [demand.name for demand in package.demands]) == (False, ["Echo"])
    assert package.requirements in (None, tmp_path / "code/requirements.txt")

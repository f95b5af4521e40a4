import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from raydock.environment import Environment
from raydock.environment.loader import load_environment
from raydock.scaffold.project import project_name, source_requirement
from tests.raydock.terminal import raydock

ROOT = Path(__file__).parents[3]


def test_a_new_project_is_named_for_its_folder_and_has_no_findings(tmp_path, monkeypatch):
    assert raydock("init", tmp_path / "My Models").status == 0
    monkeypatch.chdir(tmp_path / "My Models")
    assert load_environment("dev").stack_name("hello") == "my-models-dev-hello"
    checked = raydock("check")
    assert checked.status == 0
    assert "warning:" not in checked.text + checked.err


def test_a_new_project_runs_the_cdk_as_this_one_does(tmp_path):
    raydock("init", tmp_path)
    for name in ("app.py", "cdk.json"):
        assert (tmp_path / name).read_text() == (ROOT / name).read_text()
    new, ours = (json.loads((folder / "package.json").read_text()) for folder in (tmp_path, ROOT))
    assert new["devDependencies"] == ours["devDependencies"]


def test_nothing_is_written_where_a_file_would_be_overwritten(tmp_path):
    (tmp_path / "app.py").write_text("mine")
    shown = raydock("init", tmp_path)
    assert shown.status == 1
    assert "already has app.py" in shown.err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("app.py", "mine")]


def test_a_new_repositorys_readme_and_ignore_file_are_kept(tmp_path):
    for name in ("README.md", ".gitignore"):
        (tmp_path / name).write_text("mine")
    shown = raydock("init", tmp_path)
    assert (shown.status, (tmp_path / "README.md").read_text()) == (0, "mine")
    assert (tmp_path / ".gitignore").read_text() == "mine"
    assert "cdk.out/" in shown.err


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "taken").touch()
    assert "cannot write" in raydock("init", tmp_path / "taken").err


@given(st.text(st.characters(exclude_characters="\0/", exclude_categories=["Cs"]), max_size=60))
def test_any_folders_name_gives_a_valid_project(name):
    project = project_name(Path("/absent", name))
    assert Environment(name="production", region="us-west-2", project=project).project == project


@pytest.mark.parametrize(
    ("record", "url"),
    [
        ({"url": "file:///a%20b/raydock.whl", "archive_info": {}}, "file:///a%20b/raydock.whl"),
        ({"url": "file:///src/raydock", "dir_info": {}}, "file:///src/raydock"),
        (
            {"url": "https://example.com/r", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git+https://example.com/r@abc",
        ),
        (
            {"url": "https://example.com/r.zip", "archive_info": {}, "subdirectory": "ml"},
            "https://example.com/r.zip#subdirectory=ml",
        ),
    ],
)
def test_the_requirement_names_the_source_and_says_when_that_is_local(record, url):
    line, findings = source_requirement(json.dumps(record))
    assert (Requirement(line).name, Requirement(line).url) == ("raydock", url)
    assert bool(findings) == url.startswith("file:")


def test_an_editable_install_stays_editable():
    record = {"url": "file:///src/raydock", "dir_info": {"editable": True}}
    assert source_requirement(json.dumps(record))[0] == "-e file:///src/raydock"


def test_an_unknown_source_is_a_warning_and_never_the_bare_name():
    line, [finding] = source_requirement(None)
    assert line.startswith("#")
    assert finding.severity == "warning"

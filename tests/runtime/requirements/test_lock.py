"""Locks that the real uv makes from an index on loopback: checked, baked and installed."""

import subprocess
import sys
from importlib.metadata import version

import pytest
from uv import find_uv_bin

from raydock.build.baking import plan_baking
from raydock.checks import check_package
from raydock_images import pinned_versions
from raydock_runtime.findings import RaydockError
from raydock_runtime.requirements.install import install_at_boot
from tests.runtime.harness import write_package
from tests.runtime.requirements.index import (
    SOURCE_FOLDER,
    add_wheel,
    own_variables,
    printed,
    publish,
    releases,
    served,
)
from tests.samples import CONFIG, DEPLOYMENT, SAVED

pytestmark = pytest.mark.pip

TORCH = pinned_versions()["torch"]
PROJECT = """\
[project]
name = "model"
version = "1"
requires-python = ">=3.11"
dependencies = [
{dependencies}]

[dependency-groups]
dev = ["tool"]

[[tool.uv.index]]
url = "{url}"
default = true
"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    top = tmp_path_factory.mktemp("index")
    publish(top, "alpha", "1.0", ["beta", "tool; sys_platform == 'win32'", "extra; extra == 'x'"])
    for name in ("beta", "tool", "extra", "triton"):
        publish(top, name)
    publish(top, "beta", "2.0")
    publish(top, "ray", "2.9")
    publish(top, "pydantic", "1.1")
    for release in (TORCH, "2.4.0"):
        publish(top, "torch", release, ["triton"])
    with served(top) as url:
        yield url


def uv(folder, *words, **variables):
    command = [find_uv_bin(), *words, "--quiet", "--no-cache", f"--python={sys.executable}"]
    return subprocess.run(command, cwd=folder, env=own_variables(**variables)).returncode


@pytest.fixture
def locked(package, index):
    def locked(*dependencies, more=""):
        listed = "".join(f'    "{each}",\n' for each in dependencies)
        project = PROJECT.format(dependencies=listed, url=index) + more
        write_package(package, DEPLOYMENT, CONFIG, **{"pyproject.toml": project})
        assert uv(package, "lock") == 0
        return package

    return locked


def said(package):
    """Each finding's severity and code, and the line that it points at."""
    return [
        (f.severity, str(f.code), f.path.read_text().splitlines()[f.line - 1].strip())
        for f in check_package(package)
    ]


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_boot_installs_what_uv_sync_does(locked, tmp_path):
    forked = ["beta<2; python_version < '3.99'", "beta>=2; python_version >= '3.99'"]
    package = locked("Alpha[x]>=1.0", *forked)
    files = sorted(package.rglob("*"))

    variables = install_at_boot(package, tmp_path, own_variables())

    assert uv(package, "sync", "--no-dev", UV_PROJECT_ENVIRONMENT=str(tmp_path / "uv")) == 0
    expected = {"alpha": "1.0", "beta": "1.0", "extra": "1.0"}
    assert releases(tmp_path / "requirements") == releases(tmp_path / "uv") == expected
    assert printed(variables, "import alpha, yaml; print(alpha.release)") == "1.0"
    assert sorted(package.rglob("*")) == files
    assert said(package) == []
    assert set(plan_baking(package).files) == {"uv.lock", "pyproject.toml"}


def test_the_images_ray_stays_and_its_torch_is_not_fetched_again(locked, tmp_path, capsys):
    package = locked("ray==2.9", f"torch=={TORCH}", "beta")

    install_at_boot(package, tmp_path, own_variables())

    assert releases(tmp_path / "requirements") == {"beta": "2.0"}
    assert f"the runtime keeps {version('ray')}" in capsys.readouterr().out
    assert said(package) == [("warning", "conflicts-with-ray", 'name = "ray"')]


def test_another_torch_replaces_the_images_with_its_gpu_libraries(locked, tmp_path):
    package = locked("torch==2.4.0")
    install_at_boot(package, tmp_path, own_variables())
    assert releases(tmp_path / "requirements") == {"torch": "2.4.0", "triton": "1.0"}
    assert said(package) == [("warning", "replaces-image-library", 'name = "torch"')]


def test_a_library_that_ray_cannot_use_is_refused(locked, tmp_path):
    package = locked("pydantic")
    assert said(package) == [("error", "conflicts-with-ray", 'name = "pydantic"')]
    with pytest.raises(RaydockError, match=r"uv add 'ray\[serve\]=="):
        install_at_boot(package, tmp_path, own_variables())


def test_a_service_of_vllm_keeps_its_torch(locked):
    package = locked("torch==2.4.0")
    (package / "config.yaml").unlink()
    (package / "llm.yaml").write_text("model: a/b")
    [finding] = (f for f in check_package(package) if f.severity == "error")
    assert "the lock has torch 2.4.0, but vllm" in finding.message


def test_a_wrong_hash_is_refused_at_its_line(locked, tmp_path):
    lock = locked("alpha") / "uv.lock"
    digest = lock.read_text().partition("sha256:")[2][:64]
    edit(lock, digest, "0" * 64)
    with pytest.raises(RaydockError, match="Hash mismatch") as error:
        install_at_boot(lock.parent, tmp_path, own_variables())
    assert lock.read_text().splitlines()[error.value.findings[0].line - 1] == 'name = "alpha"'


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ('"alpha>=1"', '"alpha>=1", "extra"', '"alpha>=1", "extra",'),
        ('"alpha>=1"', '"alpha>=0.5"', '"alpha>=0.5",'),
        ('"alpha>=1"', '"alpha[x]>=1"', '"alpha[x]>=1",'),
        ('"alpha>=1",', "", "dependencies = ["),
        ('"alpha>=1"', '"ALPHA >= 1.0"', None),
        ("[dependency-groups]", "[tool.ruff]\nline-length = 80\n[dependency-groups]", None),
    ],
)
def test_a_lock_is_stale_when_uv_says_so(locked, old, new, line):
    package = locked("alpha>=1", "beta; sys_platform == 'linux'")
    edit(package / "pyproject.toml", old, new)
    assert said(package) == ([("error", "stale-lock", line)] if line else [])
    assert bool(uv(package, "lock", "--check")) == bool(line)


@pytest.mark.parametrize(
    ("file", "old", "new", "line"),
    [
        ("pyproject.toml", '"alpha"', '"alpha=1"', '"alpha=1",'),
        ("pyproject.toml", 'version = "1"', "version = one", "version = one"),
        ("uv.lock", 'name = "beta"\n', "<<<<<<< HEAD\n", "<<<<<<< HEAD"),
        ("uv.lock", "version = 1\n", "version = 2\n", "version = 2"),
        ("uv.lock", ">=3.11", "==3.12.*", 'requires-python = "==3.12.*"'),
    ],
)
def test_a_bad_line_is_named(locked, file, old, new, line):
    edit((package := locked("alpha")) / file, old, new)
    assert said(package) == [("error", "invalid-requirement", line)]


@pytest.mark.parametrize("way", ["bom", "crlf"])
def test_files_saved_on_windows_install(locked, tmp_path, way):
    package = locked("beta")
    for file in (package / "uv.lock", package / "pyproject.toml"):
        file.write_bytes(SAVED[way](file.read_text()))
    install_at_boot(package, tmp_path, own_variables())
    assert (said(package), releases(tmp_path / "requirements")) == ([], {"beta": "2.0"})


def test_a_wheel_of_the_package_is_baked_and_a_source_folder_is_built_at_boot(
    locked, package, tmp_path
):
    wheel = f"wheels/{add_wheel(package / 'wheels', 'mine')}"
    write_package(package, config=None, **{f"lib/{k}": v for k, v in SOURCE_FOLDER.items()})
    sources = f"[tool.uv.sources]\nmine = {{path = '{wheel}'}}\nlib = {{path = 'lib'}}"
    assert wheel in plan_baking(locked("mine", more=sources)).files

    assert "source folder" in plan_baking(locked("mine", "lib", more=sources)).obstacle
    for release in ("first", "later"):
        (package / "lib/lib.py").write_text(f"release = {release!r}")
        variables = install_at_boot(package, tmp_path / release, own_variables())
        assert printed(variables, "import mine, lib; print(lib.release)") == release
    assert said(package) == []
    (package / ".raydockignore").write_text("wheels/")
    assert said(package) == [("error", "missing-requirement-file", 'name = "mine"')]


def test_credentials_in_the_project_stay_out_of_the_image(locked):
    edit((package := locked("beta")) / "pyproject.toml", "http://", "http://me:hunter2@")
    assert plan_baking(package).files == {}


def test_a_requirements_file_wins_and_a_project_with_no_lock_is_not_read(locked, tmp_path):
    package = locked("pydantic")
    write_package(package, config=None, **{"code/requirements.txt": "numpy"})
    assert install_at_boot(package, tmp_path, own_variables()) == {}
    assert (said(package), set(plan_baking(package).files)) == ([], {"code/requirements.txt"})

    for name in ("code/requirements.txt", "uv.lock"):
        (package / name).unlink()
    (package / "pyproject.toml").write_text("not TOML")
    assert (said(package), plan_baking(package).files) == ([], {})

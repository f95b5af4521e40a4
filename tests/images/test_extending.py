"""Images with a package's uv.lock and system packages, and with a Dockerfile of the user's own."""

import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

from raydock.build.container import Container, serving_image
from raydock.local.docker import build_image, docker_launch
from raydock_images import VARIANTS, ImageBuild
from raydock_runtime.findings import RaydockError
from tests.images.containers import container, engine, shared_image

pytestmark = [pytest.mark.images, pytest.mark.timeout(3600), pytest.mark.usefixtures("bases")]

HERE = Path(__file__).parent
CPU_ONLY = {"RAYDOCK_CPU_ONLY": "1"}
PROJECT = """\
[project]
name = "ocr"
version = "1"
requires-python = ">=3.11"
dependencies = ["pytesseract==0.3.13"]
"""


def test_a_locked_library_calls_a_system_package(tmp_path):
    package = shutil.copytree(HERE / "ocr", tmp_path / "ocr")
    (package / "pyproject.toml").write_text(PROJECT)
    subprocess.run([find_uv_bin(), "lock"], cwd=package, check=True)
    launch = docker_launch(Container(package, (), CPU_ONLY))

    with container(launch, tmp_path, "--env=UV_OFFLINE=1", "--user=12345") as (runtime, _):
        reply = httpx.post(runtime.url, json="Hello world", timeout=60, trust_env=False).json()

    assert (reply["text"], reply["zbar"]) == ("Hello world", True)
    assert all(reply[key].startswith("/opt/conda/") for key in ("library", "python"))
    assert "not installed here" not in runtime.log_text()


def test_a_package_that_conda_forge_lacks_fails_the_build_at_its_line(tmp_path, capfd):
    package = shutil.copytree(HERE / "ocr", tmp_path / "ocr")
    (package / "code/packages.txt").write_text("zbar\ntesseract=0.0.1\n")
    build, _ = serving_image(VARIANTS["serve-ml-cpu"], package, [], tmp_path / "cache")

    with pytest.raises(RaydockError):
        build_image(build)

    assert "code/packages.txt:2: error: could not install" in capfd.readouterr().err


def test_the_dockerfile_in_the_docs_extends_the_image_and_still_serves(tmp_path):
    page = (HERE.parents[1] / "docs/images.md").read_text()
    (own := tmp_path / "own").mkdir()
    (own / "Dockerfile").write_text(re.search(r"```dockerfile\n(.*?)```", page, re.S)[1])
    (own / "convert.sh").write_text("#!/bin/sh\necho converted\n")
    image = build_image(
        ImageBuild(own, build_args={"BASE": shared_image("serve-ml-sagemaker-cpu")})
    )
    launch = docker_launch(Container(HERE / "probe", ("serve",), CPU_ONLY, image))

    with container(launch, tmp_path) as (runtime, name):
        url = f"{runtime.url}/invocations"
        reply = httpx.post(url, json={"import": ["humanize"]}, timeout=60, trust_env=False).json()
        said = engine("exec", name, "convert-input")

    assert reply["files"]["humanize"].startswith("/opt/conda/lib/")
    assert said == "converted\n"

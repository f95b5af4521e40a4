"""Packages served from the built images."""

import shutil
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from raydock.build.container import Container
from raydock.local.docker import docker_launch
from tests.images.containers import container, engine, needs_cuda_image, shared_image

pytestmark = [pytest.mark.images, pytest.mark.timeout(3600), pytest.mark.usefixtures("bases")]

SENTIMENT = Path(__file__).parents[2] / "model_packages/sentiment"
HEALTH_CHECK = ("python", "-m", "raydock_runtime.healthcheck")
CPU_ONLY = {"RAYDOCK_CPU_ONLY": "1"}


@pytest.fixture
def probe(tmp_path):
    """A package that needs one library from the index, and one from a wheel of its own."""
    package = shutil.copytree(Path(__file__).with_name("probe"), tmp_path / "probe")
    (package / "code/wheels").mkdir(parents=True)
    (package / "code/requirements.txt").write_text(
        "-r more.txt\n./wheels/tiny-1-py3-none-any.whl\n"
    )
    (package / "code/more.txt").write_text("humanize==4.12.3\n")
    with zipfile.ZipFile(package / "code/wheels/tiny-1-py3-none-any.whl", "w") as wheel:
        for name, text in {
            "tiny.py": "",
            "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
            "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "tiny-1.dist-info/RECORD": "",
        }.items():
            wheel.writestr(zipfile.ZipInfo(name), text)
    return package


def post(url, body):
    return httpx.post(url, json=body, timeout=60, trust_env=False).raise_for_status().json()


@pytest.mark.parametrize(
    ("tag", "arguments", "route"),
    [
        ("serve-ml-cpu", (), "/"),
        ("serve-ml-sagemaker-cpu", ("serve",), "/invocations"),
        pytest.param("serve-ml-sagemaker-cuda", ("serve",), "/invocations", marks=needs_cuda_image),
    ],
)
def test_sentiment_answers(tmp_path, tag, arguments, route):
    launch = docker_launch(Container(SENTIMENT, arguments, CPU_ONLY, shared_image(tag)))

    with container(launch, tmp_path) as (runtime, name):
        reply = post(runtime.url + route, {"text": ["A joy to watch.", "A dreadful bore."]})
        engine("exec", name, *HEALTH_CHECK)

    assert [each["label"] for each in reply["predictions"]] == ["POSITIVE", "NEGATIVE"]
    assert runtime.process.returncode == 0


def test_the_health_check_fails_where_nothing_serves():
    program, *arguments = HEALTH_CHECK
    run = ("run", "--rm", "--network=none", f"--entrypoint={program}", shared_image("serve-ml-cpu"))

    with pytest.raises(subprocess.CalledProcessError) as failure:
        engine(*run, *arguments)

    assert failure.value.returncode == 1


def test_baked_requirements_are_not_installed_again_and_a_stop_drains(tmp_path, probe):
    launch = docker_launch(Container(probe, ("serve",), CPU_ONLY))

    # Offline, an install at boot would fail.
    with (
        container(launch, tmp_path, "--env=UV_OFFLINE=1") as (runtime, name),
        ThreadPoolExecutor() as pool,
    ):
        body = {"sleep": 5, "import": ["humanize", "tiny"]}
        slow = pool.submit(post, f"{runtime.url}/invocations", body)
        while "the request has arrived" not in runtime.log_text() and not slow.done():
            time.sleep(0.05)
        assert not slow.done()
        engine("stop", "-t", "30", name)
        reply, status = slow.result(), runtime.process.wait(30)

    assert status == 0
    assert all(file.startswith("/opt/conda/") for file in reply["files"].values())
    assert (reply["uid"], reply["read_only"], reply["shared_memory"]) == (0, True, 64 * 2**20)


def test_another_user_can_serve_and_install_at_boot(tmp_path, probe):
    launch = docker_launch(Container(probe, (), CPU_ONLY, shared_image("serve-ml-cpu")))

    with container(launch, tmp_path, "--user=12345") as (runtime, _):
        reply = post(runtime.url, {"import": ["humanize", "tiny"]})

    assert reply["uid"] == 12345
    assert all(file.startswith("/tmp/") for file in reply["files"].values())

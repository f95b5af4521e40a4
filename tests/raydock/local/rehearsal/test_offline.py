"""`raydock rehearse` on a service with `network_isolation`, with real Ray."""

import shutil
import socket
import zipfile
from pathlib import Path

import pytest

from raydock.build.container import Container
from raydock.local import isolation
from raydock.local.rehearsal.offline import offline_launch
from raydock.local.rehearsal.screen import Screen
from raydock_runtime.host.machine import LOOPBACK
from tests.raydock.terminal import raydock
from tests.samples import CONFIG

ENVIRONMENT = """\
region: us-west-2
images: []
services:
  sealed: {{package: model, target: sagemaker, instance_type: ml.m5.large, network_isolation: true}}
  hidden: &hidden
    {{package: model, target: sagemaker, instance_type: ml.m5.large, network_isolation: true,
      env: {{STORE: {port}}}}}
  open: {{<<: *hidden, network_isolation: false}}
"""
MODEL = """\
import os
import socket

import greeting
from ray import serve


@serve.deployment
class Model:
    def __init__(self):
        if port := os.environ.get("STORE"):
            socket.create_connection(("127.0.0.1", int(port))).close()

    def __call__(self, request):
        return greeting.TEXT


app = Model.bind()
"""


def write_wheel(path):
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("greeting.py", "TEXT = 'from a requirement'")
        info = "greeting-1.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1")
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
        )
        wheel.writestr(f"{info}/RECORD", "")


@pytest.mark.security
def test_a_hidden_download_fails_only_under_isolation_and_requirements_still_work(
    tmp_path, monkeypatch
):
    if reason := isolation.why_not_isolated():
        pytest.skip(reason)
    monkeypatch.chdir(tmp_path)
    raydock("init", ".")
    shutil.rmtree("model_packages")
    Path("model/code").mkdir(parents=True)
    write_wheel(Path("model/code/greeting-1-py3-none-any.whl"))
    files = {"config.yaml": CONFIG, "deployment.py": MODEL, "sample_request.json": "{}"}
    for name, text in (files | {"code/requirements.txt": "greeting-1-py3-none-any.whl"}).items():
        Path("model", name).write_text(text)
    with socket.create_server((LOOPBACK, 0)) as store:
        Path("environments/dev.yaml").write_text(ENVIRONMENT.format(port=store.getsockname()[1]))
        shown = raydock("rehearse").text
    assert shown.count("from a requirement") == 2, shown
    assert "ConnectionRefusedError" in shown
    assert "under network_isolation, the service can download nothing" in shown
    assert shown.rstrip().endswith("Failed: hidden")


def test_a_machine_that_cannot_isolate_says_so_and_still_hides_its_caches(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(isolation, "why_not_isolated", lambda: "only Linux has network namespaces")
    (tmp_path / "model").mkdir()
    container = Container(tmp_path / "model", ("serve",), {})
    launch = offline_launch(container, tmp_path, Screen(), docker=False, warn=print)
    shown = " ".join(capsys.readouterr().out.split())
    assert "network isolation, so a download may pass here (only Linux" in shown
    assert "Running with no network" not in shown
    assert launch.environment["HOME"] == str(tmp_path / "home")

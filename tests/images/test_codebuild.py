"""CodeBuild's command, on a real engine and registry. A stand-in gives ECR's view of that one."""

import base64
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

from raydock.build.codebuild import COMMAND, stage_source
from raydock.build.codebuild_script import DOCKER_MANIFEST
from raydock.build.container_engine import ContainerEngine
from raydock_images import ImageBuild
from raydock_runtime.healthcheck import answers
from raydock_runtime.host.machine import free_port

pytestmark = pytest.mark.images

PASSWORD = "s3cret-token"
HASHED = "$2b$04$YTv6Uxx64uadNtGndZFbVuI.n5PvUpDbUZzcpt4QxM4FBGPpP1gW6"
ACCEPTED = f"{DOCKER_MANIFEST}, application/vnd.oci.image.manifest.v1+json"
DOCKERFILE = """\
ARG BASE
FROM ${BASE} AS default
COPY package /package
RUN sh /package/install.sh
FROM default AS sagemaker
LABEL kind=sagemaker
"""


def fetch(registry, path):
    url = f"http://{registry}/v2/assets/{path}"
    return httpx.get(url, auth=("AWS", PASSWORD), headers={"Accept": ACCEPTED})


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    if not (program := shutil.which("docker-registry") or shutil.which("registry")):
        pytest.skip("needs a registry: apt-get install docker-registry")
    folder, address = tmp_path_factory.mktemp("registry"), f"127.0.0.1:{free_port()}"
    (folder / "users").write_text(f"AWS:{HASHED}\n")
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
        "http": {"addr": address},
        "auth": {"htpasswd": {"realm": "test", "path": str(folder / "users")}},
    }
    (folder / "config.yml").write_text(json.dumps(config))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = {**os.environ, "OTEL_TRACES_EXPORTER": "none"}
    command = [program, "serve", folder / "config.yml"]
    with subprocess.Popen(command, env=environment, **quiet) as process:
        while not answers(f"http://{address}/", 2):
            assert process.poll() is None
            time.sleep(0.1)
        yield address
        process.terminate()


@pytest.fixture(scope="module")
def ecr(registry):
    class Api(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            token = base64.b64encode(f"AWS:{PASSWORD}".encode()).decode()
            status, answer = 200, {"authorizationData": [{"authorizationToken": token}]}
            if self.headers["X-Amz-Target"].endswith(".DescribeImages"):
                found = fetch(registry, f"manifests/{asked['imageIds'][0]['imageTag']}")
                details = [{"imageManifestMediaType": found.headers["Content-Type"]}]
                answer = {"imageDetails": details}
                if found.status_code != 200:
                    status, answer = 400, {"__type": "ImageNotFoundException"}
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def codebuild(bases, registry, ecr, tmp_path):
    engine, tags = ContainerEngine.from_environment().program, []
    (tmp_path / "registries.conf").write_text(f'[[registry]]\nlocation="{registry}"\ninsecure=true')
    # Steps need no network, and a machine that is itself a container may be able to make none.
    wrapper = tmp_path / Path(engine).name
    wrapper.write_text(
        f'#!/bin/sh\n[ "$1" != build ] || set -- "$@" --network=host\nexec {engine} "$@"'
    )
    wrapper.chmod(0o755)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "CDK_DOCKER": str(wrapper),
        "AWS_ENDPOINT_URL": ecr,
        "RAYDOCK_REPOSITORY": f"{registry}/assets",
        "CONTAINERS_REGISTRIES_CONF": str(tmp_path / "registries.conf"),
        "REGISTRY_AUTH_FILE": str(tmp_path / "auth.json"),
    }

    def codebuild(script):
        (tmp_path / "context/package").mkdir(parents=True, exist_ok=True)
        (tmp_path / "context/Dockerfile").write_text(DOCKERFILE)
        (tmp_path / "context/package/install.sh").write_text(script)
        base = os.environ.get("RAYDOCK_CPU_BASE", "docker.io/library/amazonlinux:2023")
        build = ImageBuild(tmp_path / "context", target="sagemaker", build_args={"BASE": base})
        source = stage_source(build, tmp_path)
        plan = json.loads((source.folder / "build.json").read_text())
        tags.extend([plan["tag"], plan["cache_tag"]])
        run = {"capture_output": True, "text": True, "cwd": source.folder, "env": environment}
        return source.tag, subprocess.run(COMMAND, shell=True, **run)

    yield codebuild
    for tag in set(tags):
        subprocess.run([engine, "rmi", f"{registry}/assets:{tag}"], capture_output=True)


def test_an_image_is_built_and_pushed_once_with_dockers_manifest(codebuild, registry):
    tag, first = codebuild("touch /installed")
    assert first.returncode == 0, first.stdout + first.stderr
    assert PASSWORD not in first.stdout + first.stderr
    manifest = fetch(registry, f"manifests/{tag}")
    assert manifest.headers["Content-Type"] == DOCKER_MANIFEST
    config = fetch(registry, f"blobs/{manifest.json()['config']['digest']}").json()
    assert config["config"]["Labels"]["kind"] == "sagemaker"
    assert len(fetch(registry, "tags/list").json()["tags"]) == 2

    _, again = codebuild("touch /installed")
    assert (again.returncode, again.stdout) == (0, f"{registry}/assets:{tag} exists already\n")


def test_a_failed_step_pushes_nothing_and_marks_its_cause(codebuild, registry):
    tag, run = codebuild("echo 'error: there is no library called nmupy'; exit 3")
    [line] = run.stderr.splitlines()
    assert run.returncode == 1
    assert line.startswith("raydock: error: the build step stopped: error: there is no library")
    assert fetch(registry, f"manifests/{tag}").status_code == 404

import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import boto3
import pytest

from raydock import outputs
from raydock.scaffold.project import SCAFFOLD
from raydock_runtime.host.machine import free_port
from tests.raydock.account import BUCKET, aws, deploy, project
from tests.raydock.client.sagemaker_api import sagemaker_api
from tests.raydock.terminal import COMMAND

__all__ = ["aws", "project"]

FIXTURES = Path(__file__).with_name("fixtures")
PROBE = "  - {name: probe, route_prefix: /probe, import_path: 'probe:app'}\n"


@dataclass
class Served:
    url: str
    log: Path


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """`raydock serve --sagemaker` on a new project's package, with the probe beside it."""
    package = tmp_path_factory.mktemp("served") / "package"
    shutil.copytree(SCAFFOLD / "model_packages/hello", package)
    shutil.copy(FIXTURES / "probe.py", package)
    with (package / "config.yaml").open("a") as config:
        config.write(PROBE)
    port, log = free_port(), package.with_name("serve.log")
    command = [*COMMAND, "serve", package, "--sagemaker", f"--port={port}"]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*command, "--var=RAYDOCK_STARTUP_TIMEOUT=150"],
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
            stdout=output,
            stderr=output,
        )
    try:
        while "Ready." not in log.read_text():
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)
        yield Served(f"http://127.0.0.1:{port}", log)
    finally:
        process.terminate()
        assert process.wait(40) == 0, log.read_text()


@pytest.fixture(scope="module")
def sagemaker(aws, served):
    """Deployed services, whose endpoints are a stand-in on loopback for the served package."""
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket=BUCKET, CreateBucketConfiguration={"LocationConstraint": "us-west-2"})
    inbox = f"s3://{BUCKET}/async/queued/input/"
    forward = {outputs.PORT_FORWARD: "aws ssm start-session --target i-0abc"}
    deploy("hello", **{outputs.ENDPOINT_NAME: "shop-dev-hello"})
    deploy("queued", **{outputs.ENDPOINT_NAME: "shop-dev-queued", outputs.ASYNC_INPUT: inbox})
    deploy("host", **forward)
    deploy("fleet", **forward, **{outputs.URL: f"{served.url}/invocations"})
    with sagemaker_api(served.url, s3) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME", server.url)
        yield server

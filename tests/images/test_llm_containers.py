"""The built LLM images, as far as they run without a GPU."""

import subprocess
from pathlib import Path

import pytest

from raydock.build.container_engine import ContainerEngine
from raydock.local.docker import build_image
from raydock_images import Variant, serving_build
from raydock_images.families import LLM, LLM_SERVING, vllm_options
from tests.images.containers import engine, inspect, needs_cuda_image

pytestmark = [
    *(pytest.mark.images, pytest.mark.timeout(3600), pytest.mark.usefixtures("bases")),
    needs_cuda_image,
]

CHECKOUT = Path(__file__).parents[2]
# Without a device, vLLM cannot make its parser.
PYTHON = ("run", "--rm", "-i", "--network=none", "--env=VLLM_TARGET_DEVICE=cpu")
PYTHON += ("--env=VLLM_LOGGING_LEVEL=ERROR", "--entrypoint=python")
REPLICA = """
import raydock_runtime.llm.server.application, raydock_runtime.serving.driver.cluster
import ray.serve.llm, threadpoolctl
from vllm.entrypoints.launchers.api_server.app_state import init_app_state
from vllm.entrypoints.launchers.api_server.entry import build_async_engine_client
from vllm.entrypoints.launchers.app import build_app
from raydock_runtime.llm.server.arguments import parse_options

adapters = [{"name": "a", "path": "/a"}]
options = parse_options({"model": "m", "max_model_len": -1, "lora_modules": adapters})
print(options.max_model_len, options.lora_modules[0].path)
"""


@pytest.fixture(scope="module")
def image(bases, tmp_path_factory):
    variant, cache = Variant(cuda=True, sagemaker=True), tmp_path_factory.mktemp("context")
    return build_image(serving_build(variant, cache, family=LLM_SERVING))


def test_the_replicas_code_imports_and_reads_options_with_the_images_vllm(image):
    assert engine(*PYTHON, image, "-", input=REPLICA).split()[-2:] == ["-1", "/a"]


def test_the_options_that_check_knows_are_those_of_the_images_vllm(image):
    listing = engine(*PYTHON, image, "-", input=(CHECKOUT / "images/vllm_options.py").read_text())
    assert {name: parts for name, *parts in map(str.split, listing.splitlines())} == vllm_options()


def test_without_a_gpu_it_says_so_at_once(image):
    package = f"--volume={CHECKOUT / 'model_packages/chat'}:/opt/ml/model:ro"
    program = ContainerEngine.from_environment().program
    command = [program, "run", "--rm", "--network=none", "--env=RAYDOCK_CPU_ONLY=1", package, image]

    result = subprocess.run(command, capture_output=True, text=True)

    assert (result.returncode, "this build of vLLM needs a GPU" in result.stdout) == (1, True)
    assert inspect(image)["Config"]["Cmd"] == ["serve"]


def test_the_batch_image_starts_and_shares_its_libraries(image, tmp_path):
    batch = build_image(LLM.build(tmp_path))

    assert "--output" in engine("run", "--rm", "--network=none", batch)
    ours, theirs = (inspect(each)["RootFS"]["Layers"] for each in (image, batch))
    assert ours[:3] == theirs[:3]

"""Builds and runs the real images, through the code behind `--docker`."""

import json
import os
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from raydock.build.container_engine import ContainerEngine
from raydock.local.docker import build_image
from raydock.local.launch import running
from raydock_images import VARIANTS, serving_build

needs_cuda_image = pytest.mark.skipif(
    not os.environ.get("RAYDOCK_TEST_CUDA"),
    reason="the CUDA image takes 9 GB: set RAYDOCK_TEST_CUDA=1",
)
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda_image)]


def engine(*arguments, input=None):
    command = [ContainerEngine.from_environment().program, *arguments]
    return subprocess.check_output(command, input=input, text=True)


def inspect(image):
    return json.loads(engine("image", "inspect", image))[0]


@cache
def shared_image(tag):
    with tempfile.TemporaryDirectory() as scratch:
        return build_image(serving_build(VARIANTS[tag], Path(scratch)))


@contextmanager
def container(launch, folder, *options):
    """Runs `launch` with more engine options. Yields its runtime, healthy, and its name."""
    name = f"raydock-test-{uuid.uuid4().hex[:8]}"
    program, run, *rest = launch.command
    named = replace(launch, command=[program, run, f"--name={name}", *options, *rest])
    try:
        with running(named, folder / f"{name}.log") as runtime:
            runtime.wait_until_healthy(600)
            yield runtime, name
    finally:
        subprocess.run([program, "rm", "--force", name], capture_output=True)

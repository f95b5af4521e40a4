import re
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from raydock_images import CUDA_MAJOR, pinned_versions
from raydock_images.families import SERVING


def lock(device, kind):
    lines = (
        (SERVING.definition / device / f"{kind}.txt").read_text().replace("\\\n", "").splitlines()
    )
    return [line for line in lines if not line.startswith("#")]


def versions(device):
    pins = (re.split("=+| ", line)[:2] for line in lock(device, "conda") + lock(device, "wheels"))
    return {name.replace("pytorch", "torch"): pin for name, pin in pins}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_every_lock_line_is_exact_and_names_no_host(device):
    for line in lock(device, "conda"):
        assert re.fullmatch(r"[\w.-]+=[\w.]+=\w+", line)
    for line in lock(device, "wheels"):
        assert re.fullmatch(r"[\w.-]+==[\w.]+( +--hash=sha256:[0-9a-f]{64})+", line)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_lock_meets_what_is_wanted(device):
    wanted = tomllib.loads((Path(__file__).parents[2] / "images/wanted.toml").read_text())
    for library in map(Requirement, wanted["wheels"]):
        assert versions(device)[library.name] in library.specifier


def test_both_images_hold_the_same_version_of_every_library():
    cpu, pinned = versions("cpu"), pinned_versions()
    shared = cpu.keys() & pinned.keys()

    assert {"torch", "torchaudio", "torchcodec", "torchvision", "ray", "numpy"} <= shared
    assert {name: cpu[name] for name in shared} == {name: pinned[name] for name in shared}


@pytest.mark.parametrize("name", ["ray", "fastapi", "pydantic", "starlette", "transformers"])
def test_the_images_hold_the_versions_that_are_tested(name):
    assert pinned_versions()[name] == version(name), "run `make lock-images`"


def test_only_the_cuda_image_locks_cuda():
    assert not [name for name in versions("cpu") if re.search("cuda|nvidia|triton|cudnn", name)]
    assert f"nvidia-cuda-runtime-cu{CUDA_MAJOR}" in versions("cuda")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_ffmpeg_is_the_lgpl_build(device):
    assert [line for line in lock(device, "conda") if re.match(r"ffmpeg=8\..*=lgpl", line)]

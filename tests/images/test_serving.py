import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from raydock_images import CUDA_MAJOR, VARIANTS, pinned_versions, serving_build, stage_context
from raydock_images.variants import DEFINITION


def lock(device, kind):
    lines = (DEFINITION / device / f"{kind}.txt").read_text().replace("\\\n", "").splitlines()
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


def test_the_shell_scripts_pass_shellcheck():
    scripts = [DEFINITION / "install.sh", Path(__file__).with_name("standins.sh")]

    subprocess.run([Path(sys.executable).with_name("shellcheck"), *scripts], check=True)


def test_a_context_holds_the_runtime_and_no_bytecode(tmp_path):
    context = serving_build(VARIANTS["serve-ml-cpu"], tmp_path).context

    assert (context / "raydock_runtime/contract.py").is_file()
    assert not list(context.rglob("__pycache__"))
    assert not (context / "package").exists()


def test_a_context_is_named_for_its_content_alone(tmp_path):
    def staged(folder, text, *litter):
        (tmp_path / folder).mkdir()
        for name in ("Dockerfile", *litter):
            (tmp_path / folder / name).write_text(text)
        return stage_context(tmp_path / folder, tmp_path / "cache")

    assert staged("a", "FROM x") == staged("b", "FROM x", ".DS_Store", "Dockerfile~")
    assert staged("c", "FROM x") != staged("d", "FROM y")


def test_a_strict_umask_still_gives_files_that_any_user_can_read(tmp_path):
    previous = os.umask(0o077)
    try:
        context = serving_build(VARIANTS["serve-ml-cpu"], tmp_path).context
    finally:
        os.umask(previous)

    assert {path.stat().st_mode & 0o777 for path in context.rglob("*")} == {0o644, 0o755}


def test_a_base_can_be_replaced_by_a_mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYDOCK_CPU_BASE", "mirror.example/amazonlinux:2023")

    arguments = serving_build(VARIANTS["serve-ml-cpu"], tmp_path).build_args

    assert arguments["CPU_BASE"] == "mirror.example/amazonlinux:2023"
    declared = re.findall(r"^ARG (\w+)", (DEFINITION / "Dockerfile").read_text(), re.MULTILINE)
    assert set(arguments) <= set(declared)

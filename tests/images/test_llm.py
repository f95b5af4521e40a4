import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement

from raydock_images.llm import DEFINITION

LOCK = (DEFINITION / "wheels.txt").read_text()
PINS = dict(re.findall(r"^([\w.-]+)==(\S+) \\\n +--hash=", LOCK, re.MULTILINE))


def test_the_lock_meets_what_is_wanted_and_holds_the_ray_that_the_desk_runs():
    lines = DEFINITION.with_name("wheels.in").read_text().splitlines()
    for wanted in (Requirement(line) for line in lines if not line.startswith("#")):
        assert PINS[wanted.name] in wanted.specifier
    assert PINS["ray"].split(".")[:2] == version("ray").split(".")[:2]
    assert "://" not in LOCK


def test_the_bases_compiler_is_for_the_cuda_that_torch_brings():
    cuda = ".".join(PINS["cuda-toolkit"].split(".")[:2])
    assert re.search(rf"nvidia/cuda:{cuda}\.\d+-devel", (DEFINITION / "Dockerfile").read_text())


def test_shellcheck_accepts_the_installer():
    command = [Path(sys.executable).with_name("shellcheck"), DEFINITION / "install.sh"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == ""

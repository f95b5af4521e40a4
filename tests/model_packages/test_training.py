import re
import shutil
import subprocess
import sys

import pytest

from tests.model_packages.inputs import PACKAGES


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tabular", "direct_app"])
def test_training_makes_every_shipped_file_and_gets_nine_in_ten_right(name, tmp_path):
    made = shutil.ignore_patterns("*.pth", "norm_params.json")
    package = shutil.copytree(PACKAGES / name, tmp_path / name, ignore=made)

    printed = subprocess.check_output([sys.executable, package / "train.py"], text=True)

    right, total = map(int, re.findall(r"\d+", printed))
    assert right / total >= 0.9
    assert {path.name for path in package.glob("*.*")} == {
        path.name for path in (PACKAGES / name).glob("*.*")
    }

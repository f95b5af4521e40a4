"""From `raydock init` to a rehearsal of a project that is kept as the docs describe."""

import re
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.raydock.local.rehearsal.test_rehearse import ROOT, installed

__all__ = ["installed"]

pytestmark = pytest.mark.project

TEXT = """\
import roman


def describe(language):
    return f"{language} {roman.toRoman(14)}"
"""


def test_shared_code_a_lock_system_packages_and_codebuild_rehearse_together(installed, tmp_path):
    assert installed(tmp_path, "init", ".").returncode == 0
    package = tmp_path / "model_packages/hello"
    source = (package / "deployment.py").read_text()
    source = source.replace("from ray", "from common.text import describe\nfrom ray", 1)
    source = source.replace("self.predict(text)", "describe(self.predict(text))")
    files = dict(
        re.findall(r"```yaml\n# (\S+)\n(.*?)```", (ROOT / "docs/sharing.md").read_text(), re.S)
    )
    files |= {
        "common/__init__.py": "",
        "common/text.py": TEXT,
        "model_packages/hello/deployment.py": source,
        "model_packages/hello/code/packages.txt": "tesseract\n",
        "environments/dev.yaml": (tmp_path / "environments/dev.yaml").read_text()
        + "build: codebuild\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    for command in (["init", "--bare"], ["add", "roman"]):
        subprocess.run(
            [find_uv_bin(), *command, "--python", sys.executable], cwd=package, check=True
        )

    checked = installed(tmp_path, "check", "prod", "--strict")
    assert checked.returncode == 0, checked.stdout
    result = installed(tmp_path, "rehearse", "prod")
    assert result.returncode == 0, result.stdout
    assert '{"language":"French XIV"}' in result.stdout
    assert result.stdout.endswith("npx cdk deploy -c env=prod --all\n")

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from tests.raydock.cli import reference
from tests.raydock.terminal import raydock

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs/getting-started.md").read_text()
PAGES = [
    ROOT / "README.md",
    ROOT / "raydock/scaffold/template/README.md",
    *sorted(ROOT.glob("docs/*.md")),
]
COMMANDS = dict(reference.commands())


def test_the_reference_is_what_the_commands_say():
    assert reference.PAGE.read_text() == reference.page(), "python -m tests.raydock.cli.reference"


@pytest.mark.parametrize("path", COMMANDS)
def test_every_argument_and_option_has_help(path):
    assert [parameter.name for parameter in COMMANDS[path].params if not parameter.help] == []


def test_every_command_line_in_the_docs_parses():
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", "".join(map(Path.read_text, PAGES)), re.S)
    script = "".join(blocks).replace("\\\n", " ")
    lines = re.findall(r"(?:^|\$ |\| |&& |bin/)(raydock [^|>&\n]*)", script, re.M)
    assert len(lines) > 10
    for line in lines:
        [path] = (path for path in COMMANDS if f"{line} ".startswith(f"{path} "))
        words = shlex.split(line.removeprefix(path), comments=True)
        command = COMMANDS[path]
        _, unused, _ = command.make_parser(typer.Context(command)).parse_args(words)
        assert not unused, line


def test_the_guides_model_trains_and_passes_check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    raydock("init", ".")
    for name, text in re.findall(r"```\w+\n# (\S+\.\w+)\n(.*?)```", GUIDE, re.S):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    subprocess.run([sys.executable, "train.py"], check=True)
    assert Path("model_packages/iris/model.joblib").is_file()
    report = json.loads(raydock("check", "dev", "--strict", "--json").out)
    assert report["ok"], report


def test_help_imports_nothing_slow():
    code = "import sys, raydock.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    packages = {name.partition(".")[0] for name in loaded.split()}
    assert "typer" in packages
    assert not packages & {"aiohttp", "aws_cdk", "boto3", "pydantic", "ray", "rich", "yaml"}

"""Writes the reference in docs/cli.md from the commands: python -m tests.raydock.cli.reference"""

import inspect
from pathlib import Path

import typer
from typer.core import TyperGroup

from raydock.cli.main import app

PAGE = Path(__file__).parents[3] / "docs" / "cli.md"
MARKER = "<!-- The rest is generated: python -m tests.raydock.cli.reference -->\n"


def commands(command=None, path="raydock"):
    command = command or typer.main.get_command(app)
    if not isinstance(command, TyperGroup):
        yield path, command
        return
    for name, child in command.commands.items():
        yield from commands(child, f"{path} {name}")


def section(path, command):
    context = typer.Context(command, info_name=path)
    usage = " ".join([path, *command.collect_usage_pieces(context)])
    lines = [f"### {path}", "", f"```text\n{usage}\n```", "", inspect.cleandoc(command.help), ""]
    lines += ["| Argument or option | Meaning |", "|---|---|"]
    for name, meaning in filter(None, (p.get_help_record(context) for p in command.params)):
        cells = f"`{name}`", " ".join(meaning.split())
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def page():
    written, _, _ = PAGE.read_text().partition(MARKER)
    return "\n".join([written + MARKER, *(section(*entry) for entry in commands())])


if __name__ == "__main__":
    PAGE.write_text(page())

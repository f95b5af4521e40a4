import gc
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from raydock_runtime.findings import Finding, RaydockError

COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}


def check(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="[ENV or PACKAGE]",
            help="A name under environments/, an environment file, a package folder or an archive.",
        ),
    ] = "dev",
    app: Annotated[
        str | None, typer.Option(help="module:app, for a package with no config.yaml.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    offline: Annotated[
        bool, typer.Option("--offline", help="Do not ask the Hugging Face Hub for a model's size.")
    ] = False,
) -> None:
    """Find the mistakes that would fail a deploy, without importing the model.

    Each finding has its file, its line, a code and a remedy. An environment's packages are also
    checked against their instance types, and a language model is sized against their GPUs.
    Exits 1 if there is an error.
    """
    findings = [from_here(finding) for finding in _findings(subject, app, offline)]
    counts = Counter(finding.severity for finding in findings)
    passed = not (counts["error"] or (strict and counts["warning"]))
    if as_json:
        rows = [finding_row(finding) for finding in findings]
        typer.echo(json.dumps({"version": 1, "ok": passed, "findings": rows}))
    else:
        for finding in findings:
            label = f"{finding.severity}:"
            styled = typer.style(label, fg=COLOURS[finding.severity], bold=True)
            typer.echo(str(finding).replace(label, styled, 1))
        totals = [f"{counts[s]} {s}{'s' * (counts[s] > 1)}" for s in sorted(counts)]
        typer.echo(f"{subject}: {', '.join(totals) or 'nothing found'}")
    raise typer.Exit(0 if passed else 1)


def _findings(subject: str, app: str | None, offline: bool) -> list[Finding]:
    # Importing Ray is most of the run, and the collector's passes over it are a quarter of that.
    gc.disable()
    try:
        from raydock.checks.llm.sources import hub_reader
        from raydock.checks.subject import check_subject

        return check_subject(subject, app, hub=hub_reader(offline=offline))
    except RaydockError as error:
        return list(error.findings)
    finally:
        gc.freeze()
        gc.enable()


def from_here(finding: Finding) -> Finding:
    if finding.path and finding.path.is_relative_to(Path.cwd()):
        return replace(finding, path=finding.path.relative_to(Path.cwd()))
    return finding


def finding_row(finding: Finding) -> dict[str, object]:
    return {
        "severity": finding.severity,
        "code": str(finding.code),
        "file": finding.path and str(finding.path),
        "line": finding.line,
        "message": finding.message,
        "remedy": finding.remedy,
    }

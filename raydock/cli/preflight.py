import json
from collections import Counter
from typing import Annotated

import typer

from raydock.cli.check import COLOURS, finding_row, from_here
from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding, RaydockError


def preflight(
    env: Annotated[str, typer.Argument(help="A name under environments/, or a file.")] = "dev",
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 on a warning or an unknown too.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Ask the account what would fail a deploy, and change nothing.

    It covers what `check` cannot know: the bootstrap, quotas, zones, subnets, secrets, keys,
    roles, certificates, the container engine, gated models, and changes that a deployed endpoint
    cannot take. A question that gets no answer is shown as unknown. Exits 1 if there is an error.
    """
    from raydock.environment.loader import load_environment
    from raydock.preflight import Report, run_preflight

    try:
        report = run_preflight(load_environment(env), lambda text: typer.echo(text, err=True))
    except RaydockError as error:
        if not as_json:
            raise
        report = Report(None, None, [], list(error.findings))
    findings = [from_here(finding) for finding in report.findings]
    counts = Counter(map(_label, findings))
    ok = not (counts["error"] or (strict and (counts["warning"] or counts["unknown"])))
    if as_json:
        rows = [finding_row(finding) | {"severity": _label(finding)} for finding in findings]
        where = {"account": report.account, "region": report.region}
        answers = {"passed": report.passed, "findings": rows}
        typer.echo(json.dumps({"version": 1, "ok": ok} | where | answers))
        raise typer.Exit(0 if ok else 1)
    typer.echo(f"{env}: account {report.account}, {report.region}")
    for fact in report.passed:
        typer.echo(f"{typer.style('ok:', fg='green', bold=True)} {fact}")
    for finding in findings:
        label = typer.style(f"{_label(finding)}:", fg=COLOURS[finding.severity], bold=True)
        typer.echo(str(finding).replace(f"{finding.severity}:", label, 1))
    totals = [f"{n} {label}{'s' * (n > 1)}" for label, n in sorted(counts.items())]
    typer.echo(f"{env}: {', '.join([f'{len(report.passed)} ok', *totals])}")
    raise typer.Exit(0 if ok else 1)


def _label(finding: Finding) -> str:
    return "unknown" if finding.code == Code.NO_ANSWER else finding.severity

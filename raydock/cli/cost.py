import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from raydock.aws.cost.bill import Charge, Range
    from raydock.aws.cost.usage import Section

Table = tuple["Section", list["Charge"]]


def cost(
    env: Annotated[str, typer.Argument(help="A name under environments/, or a file.")] = "dev",
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Ask AWS again for prices that are cached.")
    ] = False,
) -> None:
    """Estimate the monthly bill of each service and job, at its least and its most.

    Prices come from AWS's Price List, which needs credentials of any account. Without them it
    shows the hours and sizes alone. A price that cannot be found is shown as unknown.
    """
    import boto3

    from raydock.aws.account import SIGN_IN, aws_errors
    from raydock.aws.clients import Clients
    from raydock.aws.cost.bill import LEFT_OUT, Charge
    from raydock.aws.cost.price_list import PriceList
    from raydock.aws.cost.usage import monthly_usage
    from raydock.environment.loader import load_environment
    from raydock.environment.schedule import HOURS_A_MONTH

    environment = load_environment(env)
    region, sections = environment.region, monthly_usage(environment)
    with aws_errors("sign in to AWS", SIGN_IN):
        prices = PriceList(region, Clients(boto3.Session(region_name=region)), refresh=refresh)
    tables = [(s, [Charge.of(usage, prices.price) for usage in s.usages]) for s in sections]
    every = [charge for _, charges in tables for charge in charges]
    priced_on = min((str(charge.priced_on) for charge in every if charge.priced_on), default=None)
    if as_json:
        report = {"version": 1, "region": region, "priced_on": priced_on, **_sum(every)}
        notes = {"problems": prices.problems, "left_out": LEFT_OUT}
        typer.echo(json.dumps(report | {"entries": [_entry(*t) for t in tables]} | notes))
        return
    dated = f"US dollars at the prices of {priced_on}" if priced_on else "no prices"
    typer.echo(f"{environment.name}: {region}, a month of {HOURS_A_MONTH:g} hours, {dated}")
    typer.echo("\n".join(_lines(tables, priced=priced_on is not None)))
    if priced_on:
        typer.echo(typer.style(f"\nTotal for a month: {_total(every)}", bold=True))
    typer.echo("\n".join(["", *prices.problems, textwrap.fill(_sentence(LEFT_OUT), 100)]))


def _sentence(left_out: Sequence[str]) -> str:
    return f"Left out: {'; '.join(left_out)}."


def _sum(charges: Sequence["Charge"]) -> dict[str, Any]:
    from raydock.aws.cost.bill import total

    dollars = total(charges)
    return {"dollars": dollars and asdict(dollars), "complete": all(c.complete for c in charges)}


def _entry(section: "Section", charges: Sequence["Charge"]) -> dict[str, Any]:
    items = [
        {
            "item": charge.usage.item,
            "unit": charge.usage.unit,
            "quantity": {
                "least": round(charge.usage.least, 2),
                "most": round(charge.usage.most, 2),
            },
            "price": charge.price and asdict(charge.price),
            **_sum([charge]),
        }
        for charge in charges
    ]
    return {"name": section.name, "kind": section.kind, **_sum(charges), "items": items}


def _lines(tables: Sequence[Table], *, priced: bool) -> Iterator[str]:
    rows = [[_cells(charge, priced=priced) for charge in charges] for _, charges in tables]
    columns = zip(*(row for table in rows for row in table), strict=True)
    widths = [max(map(len, column)) for column in columns]
    for (section, charges), table in zip(tables, rows, strict=True):
        heading = f"\n{typer.style(section.name, bold=True)} ({section.kind})"
        yield f"{heading}: {_total(charges)}" if priced else heading
        for row in table:
            yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _cells(charge: "Charge", *, priced: bool) -> list[str]:
    usage, price = charge.usage, charge.price
    cells = [usage.item, f"{_between(f'{usage.least:,.0f}', f'{usage.most:,.0f}')} {usage.unit}"]
    if not priced:
        return cells
    each = f"at {_between(_rate(price.least), _rate(price.most))}" if price else ""
    return [*cells, each, _total([charge])]


def _total(charges: Sequence["Charge"]) -> str:
    from raydock.aws.cost.bill import total

    if (dollars := total(charges)) is None:
        return "unknown"
    return _dollars(dollars) + ("" if all(c.complete for c in charges) else ", plus unknown")


def _rate(dollars: float) -> str:
    cents, rest = (text := f"${dollars:.6f}")[:-4], text[-4:]
    return cents + rest.rstrip("0")


def _dollars(dollars: "Range") -> str:
    return _between(f"${dollars.least:,.2f}", f"${dollars.most:,.2f}")


def _between(least: str, most: str) -> str:
    return least if least == most else f"{least} to {most}"

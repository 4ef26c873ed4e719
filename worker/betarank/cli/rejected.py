"""`betarank rejected`."""

import math
import re
import time
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING

import click

from betarank.cli.options import KAFKA, LOGS, with_settings
from betarank.cli.output import write_json, write_texts
from betarank.cli.terminal import printable, warn
from betarank.errors import BadInput
from betarank.events.rejects import Reason
from betarank.settings import Settings

if TYPE_CHECKING:
    from betarank.admin.rejected import Summary

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
# Examples of a reason. Whoever wants more wants all, which `--format jsonl` gives.
_EXAMPLES_MAX = 1000


@click.command()
@with_settings(*KAFKA, *LOGS)
@click.option(
    "--reason", "reasons", multiple=True, type=click.Choice(list(map(str, Reason))), metavar="REASON",
    help=f"Only these; give it again for more. One of {', '.join(Reason)}.",
)  # fmt: skip
@click.option("--since", metavar="TIME", help="Only from this time on: ISO with a zone, or an age like 2h.")
@click.option("--until", metavar="TIME", help="Only before this time.")
@click.option(
    "--examples", type=click.IntRange(0, _EXAMPLES_MAX), default=3, show_default=True, metavar="N",
    help="The newest records to show of each reason.",
)  # fmt: skip
@click.option(
    "--format", "form", type=click.Choice(["table", "json", "jsonl"]), default="table", show_default=True,
    help="jsonl gives every value, one a line, to mend and send again.",
)  # fmt: skip
def rejected(
    settings: Settings,
    reasons: tuple[str, ...],
    since: str | None,
    until: str | None,
    examples: int,
    form: str,
) -> None:
    """Show the records that the workers refused, by reason, or give them back for mending."""
    from betarank.admin.rejected import EXAMPLE_BYTES, Wanted, read_rejects, summarise
    from betarank.cli.rejected_lines import RejectedLines
    from betarank.stream.rejected import VALUE_BYTES_MAX

    wanted = Wanted(
        list(map(Reason, reasons or Reason)),
        -math.inf if since is None else _milliseconds("--since", since),
        math.inf if until is None else _milliseconds("--until", until),
    )
    if wanted.since >= wanted.until:
        raise BadInput("--since must be before --until")
    if form == "jsonl":
        lines = RejectedLines(f"{settings.prefix}.votes")
        write_texts(lines.of(read_rejects(settings, wanted, VALUE_BYTES_MAX, warn)))
        lines.report()
        return
    summaries = summarise(read_rejects(settings, wanted, EXAMPLE_BYTES + 1, warn), examples)
    if form == "json":
        write_json([asdict(each) | {"examples": [e._asdict() for e in each.examples]} for each in summaries])
    elif summaries:
        write_texts(f"{line}\n" for line in _table(summaries))
    else:
        click.echo(f"{settings.prefix}.rejected holds no {'such ' * bool(reasons or since or until)}record.")


def _milliseconds(flag: str, text: str) -> float:
    if age := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhd])", text):
        return 1000 * (time.time() - float(age[1]) * _UNIT_SECONDS[age[2]])
    try:
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return round(1000 * moment.timestamp())
    except ValueError:
        pass
    raise BadInput(
        f"{flag} must be a time with its zone, such as 2027-01-31T12:00:00Z, or an age, such as 90s, 15m, 2h "
        f"or 7d, not {text!r}"
    )


def _table(summaries: list["Summary"]) -> Iterator[str]:
    yield f"{'reason':21}  {'records':>11}  {'first':20}  last"
    for each in summaries:
        yield f"{each.reason:21}  {each.count:11,}  {_iso(each.first)}  {_iso(each.last)}"
    for each in summaries:
        if each.examples:
            yield f"\n{each.reason}"
        for example in each.examples:
            where = f"{_iso(example.time)}  partition {example.partition}, offset {example.offset}"
            yield f"  {where}: {_flat(example.message)}"
            if example.value:
                yield f"    {_flat(example.value)}"


def _iso(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def _flat(text: str) -> str:
    """With a line break, a value could pass for another row."""
    return printable(text).replace("\n", r"\n")

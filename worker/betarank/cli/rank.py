"""`betarank rank`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import click

from betarank.cli.options import with_settings
from betarank.cli.output import counted, format_option, limit_option, write, write_summarised, write_texts
from betarank.cli.reading import Source, with_source
from betarank.order.methods import ALL_METHODS, Method
from betarank.settings import Settings

if TYPE_CHECKING:
    from betarank.files.lines import Chunk
    from betarank.files.moves import Moves

# Events that take about as long to rank as Python as it takes to load numba and the machine code.
INTERPRETED_EVENTS_MAX = 200
# Bytes of arrays that kernels may be passed while those are read. It is several times what they need.
_READING_BYTES_MAX = 2**18

confidence_option = click.option(
    "--confidence", type=float, default=Method.confidence, show_default=True, help="For wilson."
)


@click.command()
@with_settings("method", "prior", own_flags=["method"])
@with_source(alone=True)
@click.option("--method", type=click.Choice(ALL_METHODS), help="How to rank.  [default: pairwise]")
@click.option(
    "--against", type=click.Choice(ALL_METHODS), help="Say what differs under this method, then show where."
)
@click.option("--summary", is_flag=True, help="With --against: only the summary, and no comments.")
@confidence_option
@click.option("--seed", type=int, help="For thompson.  [default: a new draw]")
@limit_option
@format_option
def rank(
    settings: Settings,
    source: Source,
    method: str | None,
    against: str | None,
    summary: bool,
    confidence: float,
    seed: int | None,
    limit: int | None,
    form: str,
) -> None:
    """Rank the votes, counts or other events in FILE as the worker would."""
    if summary and not against:
        raise click.UsageError("--summary needs --against, the method to compare with")
    wanted = Method(method or settings.method, settings.prior, confidence, seed)

    from betarank.files.moves import moves
    from betarank.files.rankings import blocks, ranked, replay

    listing = replay(_interpret_if_few(source.chunks("Reading")), source.layout.warn)
    chosen = ranked(listing, wanted)
    if not against:
        write(blocks(listing, chosen, limit=limit), form)
        return
    other = ranked(listing, replace(wanted, name=against))
    found = moves(listing, chosen, other)
    text = f"{wanted.name} in place of {against}:\n{_in_words(found)}"
    if not summary:
        write_summarised(text, blocks(listing, chosen, other, limit), form)
    elif form == "table":
        write_texts([text])
    else:
        write([{name: [value] for name, value in found._asdict().items()}], form)


def _interpret_if_few(chunks: Iterator["Chunk"]) -> Iterable["Chunk"]:
    """The same chunks. If they hold few events, the rest of the command runs its kernels as Python."""
    from betarank.columns.interpreter import interpreting

    first = []
    with interpreting(_READING_BYTES_MAX):
        for chunk in chunks:
            first.append(chunk)
            if sum(len(each.line) for each in first) > INTERPRETED_EVENTS_MAX:
                return chain(first, chunks)
    click.get_current_context().with_resource(interpreting())
    return first


def _in_words(moves: "Moves") -> str:
    if not moves.comments:
        return "  No comment has a sibling, so none can move.\n"
    shares = [
        ("A new first comment", moves.new_first_comments, moves.threads, "thread", "several comments"),
        ("A new first reply", moves.new_first_replies, moves.reply_groups, "comment", "several replies"),
        ("A new position", moves.moved, moves.comments, "comment", "siblings"),
    ]
    lines = {
        label: f"{part:,} of {counted(whole, noun)} with {having} ({part / whole:.1%})"
        for label, part, whole, noun, having in shares
        if whole
    }
    if moves.moved:
        lines["Those move by"] = (
            f"{counted(moves.median_move, 'place')} at the median, {moves.p90_move:,} at the 90th "
            f"percentile, {moves.largest_move:,} at most"
        )
    return "".join(f"  {label:21}{text}\n" for label, text in lines.items())

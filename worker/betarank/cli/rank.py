"""`betarank rank`."""

from dataclasses import replace

import click

from betarank.cli.options import with_settings
from betarank.cli.output import format_option, limit_option, write
from betarank.cli.reading import Source, with_source
from betarank.order.methods import ALL_METHODS, Method
from betarank.settings import Settings

confidence_option = click.option(
    "--confidence", type=float, default=Method.confidence, show_default=True, help="For wilson."
)


@click.command()
@with_settings("method", "prior", own_flags=["method"])
@with_source(alone=True)
@click.option("--method", type=click.Choice(ALL_METHODS), help="How to rank.  [default: pairwise]")
@click.option(
    "--against", type=click.Choice(ALL_METHODS), help="Show where this method would put each comment."
)
@confidence_option
@click.option("--seed", type=int, help="For thompson.  [default: a new draw]")
@limit_option
@format_option
def rank(
    settings: Settings,
    source: Source,
    method: str | None,
    against: str | None,
    confidence: float,
    seed: int | None,
    limit: int | None,
    form: str,
) -> None:
    """Rank the votes, counts or other events in FILE as the worker would. FILE is CSV or JSON Lines, gzipped
    or not, or - for standard input.
    """
    chosen = Method(method or settings.method, settings.prior, confidence, seed)
    other = replace(chosen, name=against) if against else None

    from betarank.files.rankings import pages, replay

    write(pages(replay(source.chunks("Reading"), source.layout.warn), chosen, other, limit), form)

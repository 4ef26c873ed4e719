"""`betarank evaluate`."""

import click

from betarank.cli.options import with_settings
from betarank.cli.output import format_option, write
from betarank.cli.rank import confidence_option
from betarank.cli.reading import Source, with_source
from betarank.order.methods import METHODS, Method
from betarank.settings import Settings


@click.command()
@with_settings("prior")
@with_source(alone=True)
@click.option(
    "--early",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.5,
    show_default=True,
    metavar="SHARE",
    help="How much of each thread's votes to rank on.",
)
@confidence_option
@click.option("--seed", type=int, default=0, show_default=True, help="For thompson.")
@format_option
def evaluate(
    settings: Settings, source: Source, early: float, confidence: float, seed: int, form: str
) -> None:
    """Rank on the early votes in FILE, and score each method by the share of pairs of comments that it puts
    in the order of their later votes.
    """
    methods = [Method(name, settings.prior, confidence, seed) for name in METHODS]

    from betarank.files import evaluation

    scores = evaluation.evaluate(list(source.chunks("Reading")), methods, early)
    scores.sort(key=lambda score: -score.agreed)
    page = {name: [getattr(score, name) for score in scores] for name in evaluation.Score._fields}
    write([page | {"percent": [round(100 * score.agreed / score.pairs, 2) for score in scores]}], form)

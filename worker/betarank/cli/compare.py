"""`betarank compare`."""

from fractions import Fraction
from pathlib import Path

import click

from betarank.cli.numbers import any_prior_option, parse_tally, tally_text
from betarank.cli.output import write
from betarank.cli.plots import plot_densities, plot_option
from betarank.order.methods import METHODS

# The exact fraction is worked out for so many votes in the smaller tally, and shown if short enough to read.
_FRACTION_VOTES_MAX = 100
_FRACTION_DIGITS_MAX = 15

_Tally = tuple[int, int]


@click.command(context_settings={"ignore_unknown_options": True})  # So that -1,0 is called a bad tally.
@click.argument("a", callback=lambda _, __, text: parse_tally(text))
@click.argument("b", callback=lambda _, __, text: parse_tally(text))
@any_prior_option
@plot_option("the two posterior densities")
def compare(a: _Tally, b: _Tally, prior: tuple[Fraction, Fraction], plot: Path | None) -> None:
    """Give the chance that tally A beats tally B, the verdict, and what each method says.

    A tally is upvotes,downvotes. For example: betarank compare 5,0 13,1
    """
    from betarank.beta import verdict
    from betarank.beta.chance import chance

    beats = chance(a, b, prior=prior)
    headline = f"P({tally_text(a)} beats {tally_text(b)}) = {beats:.13g}"
    if plot:
        plot_densities(plot, headline, [a, b], prior)
    if any(number.denominator != 1 for number in prior):
        click.echo(headline)
        lead = round(beats - 0.5, 13)
        click.echo(_verdict(a, b, lead) if lead else "A tie, as far as floats can tell.")
        click.echo("The exact verdict and the ranking methods need a prior of whole numbers.")
        return
    whole = int(prior[0]), int(prior[1])
    click.echo(headline + _fraction(a, b, whole))
    click.echo(_verdict(a, b, verdict.compare(a, b, whole)) + "\n")
    firsts = [
        f"{tally_text(a)} in {beats:.1%} of views" if name == "thompson" else _first(a, b, whole, name)
        for name in METHODS
    ]
    write([{"method": METHODS, "puts first": firsts}], "table")


def _fraction(a: _Tally, b: _Tally, prior: _Tally) -> str:
    from betarank.beta.chance import chance

    if min(sum(a), sum(b)) + sum(prior) > _FRACTION_VOTES_MAX:
        return ""
    exact = chance(a, b, prior=prior, exact=True)
    return f" = {exact}" if exact.denominator < 10**_FRACTION_DIGITS_MAX else ""


def _verdict(a: _Tally, b: _Tally, lead: float) -> str:
    winner, loser = map(tally_text, (a, b) if lead >= 0 else (b, a))
    return f"{winner} beats {loser}." if lead else f"{winner} and {loser} tie."


def _first(a: _Tally, b: _Tally, prior: _Tally, method: str) -> str:
    from betarank.order.ranking import rank

    if a == b:
        return "the lower id"
    return rank({tally_text(a): a, tally_text(b): b}, method=method, prior=prior)[0]

"""`betarank compare`."""

from fractions import Fraction
from pathlib import Path

import click

import betarank
from betarank.cli.numbers import any_prior_option, parse_tally, tally_text
from betarank.cli.output import write
from betarank.cli.plots import plot_densities, plot_option
from betarank.order.methods import METHODS

# Votes in the smaller tally up to which the exact fraction is short enough to read.
_FRACTION_VOTES_MAX = 100
_FRACTION_DIGITS_MAX = 15

_Tally = tuple[int, int]


@click.command(context_settings={"ignore_unknown_options": True})  # So that -1,0 is called a bad tally.
@click.argument("a", type=parse_tally)
@click.argument("b", type=parse_tally)
@any_prior_option
@plot_option("the two posterior densities")
def compare(a: _Tally, b: _Tally, prior: tuple[Fraction, Fraction], plot: Path | None) -> None:
    """Give the chance that tally A beats tally B, the verdict, and what each method says.

    A tally is upvotes,downvotes. For example: betarank compare 5,0 13,1
    """
    chance = betarank.chance(a, b, prior=prior)
    headline = f"P({tally_text(a)} beats {tally_text(b)}) = {chance:.13g}"
    if plot:
        plot_densities(plot, headline, [a, b], prior)
    if any(number.denominator != 1 for number in prior):
        click.echo(headline)
        lead = round(chance - 0.5, 13)
        click.echo(_verdict(a, b, lead) if lead else "Too close to call.")
        click.echo("The exact verdict and the ranking methods need a prior of whole numbers.")
        return
    whole = int(prior[0]), int(prior[1])
    click.echo(headline + _fraction(a, b, whole))
    click.echo(_verdict(a, b, betarank.compare(a, b, whole)) + "\n")
    write([{"method": METHODS, "puts first": [_first(a, b, whole, name) for name in METHODS]}], "table")


def _fraction(a: _Tally, b: _Tally, prior: _Tally) -> str:
    if min(sum(a), sum(b)) + sum(prior) > _FRACTION_VOTES_MAX:
        return ""
    exact = betarank.chance(a, b, prior=prior, exact=True)
    return f" = {exact}" if exact.denominator < 10**_FRACTION_DIGITS_MAX else ""


def _verdict(a: _Tally, b: _Tally, lead: float) -> str:
    winner, loser = map(tally_text, (a, b) if lead >= 0 else (b, a))
    return f"{winner} beats {loser}." if lead else f"{winner} and {loser} tie."


def _first(a: _Tally, b: _Tally, prior: _Tally, method: str) -> str:
    if method == "thompson":
        return f"{tally_text(a)} in {betarank.chance(a, b, prior=prior):.1%} of views"
    if a == b:
        return "the lower id"
    return betarank.rank({tally_text(a): a, tally_text(b): b}, method=method, prior=prior)[0]

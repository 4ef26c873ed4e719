"""`betarank coin`."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from pathlib import Path

import click

from betarank.cli.numbers import any_prior_option
from betarank.cli.plots import plot_option, plot_strategies


@click.command()
@click.option("--heads", type=int, metavar="H", default=5, show_default=True, help="Heads seen.")
@click.option("--flips", type=int, metavar="N", default=7, show_default=True, help="Flips so far.")
@any_prior_option
@plot_option("every strategy's chance of winning against the true bias")
def coin(heads: int, flips: int, prior: tuple[Fraction, Fraction], plot: Path | None) -> None:
    """After H heads in N flips of a bent coin, should you bet on or against two more heads?"""
    from betarank.beta.coin import EVEN, likeliest_chance, predictive_chance, strategy

    estimates: dict[str, Callable[[int, int], Fraction]] = {
        "Maximum likelihood": likeliest_chance,
        f"Bayesian, prior {prior[0]},{prior[1]}": partial(predictive_chance, prior=prior),
    }
    chances = {name: estimate(heads, flips) for name, estimate in estimates.items()}
    strategies = {name: strategy(estimate, flips) for name, estimate in estimates.items()}
    if plot:
        plot_strategies(plot, flips, strategies)
    click.echo(f"The chance of two more heads after {heads} in {flips} flips:")
    for name, chance in chances.items():
        bet = "bet on" if chance > EVEN else "bet against" if chance < EVEN else "an even bet"
        click.echo(f"  {name}: {chance} = {float(chance):.4f}, {bet} (strategy f_{strategies[name]})")
    click.echo("Strategy f_k bets on two more heads when it has seen at least k.")

"""The coin puzzle: after some flips of a bent coin, bet on or against two more heads."""

from bisect import bisect_right
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from betarank.beta.tally import UNIFORM, Prior, checked_count, checked_prior
from betarank.columns.arrays import Floats
from betarank.errors import BadInput

EVEN = Fraction(1, 2)


def likeliest_chance(heads: int, flips: int) -> Fraction:
    """The chance of two more heads if the bias is its maximum-likelihood estimate.

    >>> likeliest_chance(5, 7)
    Fraction(25, 49)
    """
    return Fraction(*_checked(heads, flips)) ** 2


def predictive_chance(heads: int, flips: int, prior: Prior = UNIFORM) -> Fraction:
    """The chance of two more heads, averaged over the posterior.

    >>> predictive_chance(5, 7)
    Fraction(7, 15)
    """
    (heads, flips), (a, b) = _checked(heads, flips), map(Fraction, checked_prior(prior))
    return (heads + a) * (heads + a + 1) / ((flips + a + b) * (flips + a + b + 1))


def strategy(estimate: Callable[[int, int], Fraction], flips: int) -> int:
    """The fewest heads on which an estimate bets on two more; `flips` + 1 if it never does.

    >>> strategy(likeliest_chance, 7), strategy(predictive_chance, 7)
    (5, 6)
    """
    return bisect_right(range(flips + 1), EVEN, key=lambda heads: estimate(heads, flips))


def winning_chance(least_heads: int, flips: int, bias: Floats) -> Floats:
    """How often the strategy that bets on from `least_heads` heads wins, for each true bias."""
    from scipy.special import bdtrc  # Slow to load, and only the plot needs it.

    chances: Floats = bdtrc(least_heads - 1, flips, bias) * (2 * np.square(bias) - 1) + 1 - np.square(bias)
    return chances


def _checked(heads: int, flips: int) -> tuple[int, int]:
    heads, flips = checked_count(heads), checked_count(flips)
    if not flips:
        raise BadInput("the coin must be flipped at least once")
    if heads > flips:
        raise BadInput(f"{flips} flips can't give {heads} heads")
    return heads, flips

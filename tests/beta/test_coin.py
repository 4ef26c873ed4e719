from fractions import Fraction
from math import comb

import numpy as np
import pytest

from betarank.beta.coin import likeliest_chance, predictive_chance, strategy, winning_chance

HALF = Fraction(1, 2)


def test_five_heads_in_seven_flips():
    assert likeliest_chance(5, 7) == Fraction(25, 49) > HALF > predictive_chance(5, 7) == Fraction(7, 15)
    assert (strategy(likeliest_chance, 7), strategy(predictive_chance, 7)) == (5, 6)


@pytest.mark.parametrize("prior", [(1, 1), (0.5, 0.5)])
@pytest.mark.parametrize(("heads", "flips"), [(5, 7), (17, 24)])
def test_jeffreys_prior_does_not_end_the_disagreement(heads, flips, prior):
    assert likeliest_chance(heads, flips) > HALF > predictive_chance(heads, flips, prior)


def test_each_of_the_nine_strategies_wins_as_often_as_the_sum_over_heads_says():
    p = np.linspace(0, 1, 41)
    for k in range(9):
        outcomes = [comb(7, h) * p**h * (1 - p) ** (7 - h) * (p**2 if h >= k else 1 - p**2) for h in range(8)]
        np.testing.assert_allclose(winning_chance(k, 7, p), sum(outcomes), atol=1e-14)


def test_no_strategy_is_best_for_every_bias_and_the_bayesian_one_is_best_on_average():
    table = np.array([winning_chance(k, 7, np.linspace(0, 1, 1001)) for k in range(9)])
    assert ((table.max(axis=0) - table).max(axis=1) > 0.01).all()
    assert table.mean(axis=1).argmax() == 6

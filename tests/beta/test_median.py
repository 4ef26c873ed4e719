import hashlib
import itertools
import math
import random

import mpmath
import numpy as np
import pytest
from scipy.special import betaincinv

from betarank.beta.median import median_odds, reach
from betarank.beta.verdict import compare, quick_verdict

from .reference import precise, tallies_up_to, verdict

MINORITIES = [0, 1, 2, 3, 5, 10, 30, 100, 148, 149, 150, 151, 400, 3000]
TALLIES = [
    (up, down) for down in MINORITIES for up in (down + 1, 2 * down + 3, 50 * down + 7, 10**7, 2 * 10**12)
]


def relative_error(up, down, odds):
    """One Newton step at 60 digits on the binomial sum for the distribution function."""
    with mpmath.workdps(60):
        odds, trials = mpmath.mpf(odds), up + down + 1
        term, below = (odds / (1 + odds)) ** trials, 0
        for failures in range(down + 1):
            below += term
            term *= (trials - failures) / ((failures + 1) * odds)
        return abs((below - 0.5) / (term * (down + 1) * odds / (1 + odds)))


@pytest.mark.parametrize(("up", "down"), TALLIES)
def test_median_odds_are_right_to_the_last_bits(up, down):
    assert relative_error(up, down, median_odds(up, down)) < 1e-15
    assert median_odds(down, up) * median_odds(up, down) == pytest.approx(1, abs=3e-16)


def test_median_odds_agree_with_scipy():
    generator = np.random.default_rng(1)
    up, down = np.sort((10 ** generator.uniform(0, 7, (2, 2000))).astype(int) - 1, axis=0)
    median = betaincinv(up + 1, down + 1, 0.5)
    np.testing.assert_allclose(list(map(median_odds, up, down)), median / (1 - median), rtol=1e-9)


def test_even_tallies_have_odds_of_exactly_one():
    assert {median_odds(votes, votes) for votes in (0, 1, 149, 150, 10**12)} == {1.0}


def test_stored_keys_never_change():
    keys = np.array([median_odds(*tally) for tally in TALLIES + tallies_up_to(60)], "<f8")
    assert hashlib.sha256(keys.tobytes()).hexdigest()[:16] == "de328a97cbfc6e80"


def gap(a, b):
    return math.log(median_odds(*a) / median_odds(*b))


def test_no_small_pair_has_an_upset_or_tie_beyond_half_the_reach():
    """Every pair of at most 100 votes each. Mirror images and pairs that lean apart need no check."""
    tallies = sorted((t for t in tallies_up_to(100) if t[0] > t[1]), key=lambda t: -median_odds(*t))
    doubtful = [(a, b) for a, b in itertools.combinations(tallies, 2) if quick_verdict(*a, *b) != 1]
    assert {((4, 0), (24, 3)), ((5, 0), (13, 1))} <= set(doubtful)
    for a, b in doubtful:
        assert verdict(a, b) != 1
        assert gap(a, b) < (reach(*a) + reach(*b)) / 2, (a, b)


def just_below(a, down):
    """The best tally with this many downvotes that lies below `a` by more than their reaches."""
    low, high = 0, 10**12
    while high - low > 1:
        middle = (low + high) // 2
        beyond = gap(a, (middle, down)) > reach(*a) + reach(middle, down)
        low, high = (middle, high) if beyond else (low, middle)
    return low, down


def test_large_tallies_just_beyond_reach_compare_as_their_keys_do():
    generator = random.Random(2)
    for _ in range(1500):
        d1, d2 = (int(10 ** generator.uniform(0, 4.5)) - 1 for _ in range(2))
        a = (d1 + 1 + int((d1 + 1) * 10 ** generator.uniform(-1, 7)), d1)
        b = just_below(a, d2)
        assert precise(a, b) > 0.5, (a, b)


def test_huge_tallies_just_beyond_reach_neither_tie_nor_upset():
    generator = random.Random(3)
    for _ in range(300):
        d1, d2 = (int(10 ** generator.uniform(5, 11)) for _ in range(2))
        a = (int(d1 / max(d1, d2) * generator.uniform(2e11, 9e11)), d1)
        assert compare(a, just_below(a, d2)) == 1

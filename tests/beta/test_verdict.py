import itertools
import random
from fractions import Fraction

import pytest

from betarank.beta.median import median_odds
from betarank.beta.tails import exact_chance, weights
from betarank.beta.verdict import UNSURE, compare, exact_verdict, quick_verdict

from .reference import exact, precise, tallies_up_to, verdict

TIES = [((5, 0), (13, 1)), ((1, 0), (13, 5)), ((1, 0), (83, 34)), ((34, 0), (83, 1))]


def test_every_small_pair_agrees_with_exact_fractions():
    for a, b in itertools.product(tallies_up_to(18), repeat=2):
        assert compare(a, b) == verdict(a, b), (a, b)
        assert exact_chance(*a, *b) == exact(a, b)


@pytest.mark.parametrize(("a", "b"), TIES)
def test_exact_ties_and_their_mirror_images(a, b):
    assert quick_verdict(*a, *b) == UNSURE
    assert compare(a, b) == compare(b, a) == compare(a[::-1], b[::-1]) == verdict(a, b) == 0


def test_even_tallies_tie_with_no_arithmetic():
    for k, j in itertools.product([0, 1, 5, 999_999, 10**12], repeat=2):
        assert quick_verdict(k, k, j, j) == 0


def test_ties_go_on_at_larger_counts():
    """The ties of (1,0) solve a Pell equation; their neighbours miss a tie by a single vote."""
    before, tally = (13, 5), (83, 34)
    while tally[0] < 10**12:
        assert [compare((1, 0), (tally[0] + more, tally[1])) for more in (-1, 0, 1)] == [1, 0, -1]
        before, tally = tally, (6 * tally[0] - before[0] + 6, 6 * tally[1] - before[1] + 4)


def test_the_cycle():
    assert compare((24, 3), (4, 0)) == compare((4, 0), (71, 10)) == compare((71, 10), (24, 3)) == 1


def test_the_surprises_that_the_manual_warns_of():
    assert compare((1, 0), (70, 30)) == compare((9, 0), (900, 100)) == compare((0, 0), (70, 30), (8, 2)) == 1


def test_a_prior_only_shifts_the_tallies():
    for a, b in itertools.product(tallies_up_to(5), repeat=2):
        assert compare(a, b, (4, 2)) == verdict((a[0] + 3, a[1] + 1), (b[0] + 3, b[1] + 1))


def nearest_of_size(a, up):
    """A tally of about this many upvotes with nearly the same median."""
    odds = Fraction(median_odds(*a))
    downs = range(int(up / odds), int(up / odds) + 2000)
    return min(
        ((round(odds * (3 * down + 2) / 3 - Fraction(2, 3)), down) for down in downs),
        key=lambda b: abs(median_odds(*b) - median_odds(*a)),
    )


@pytest.mark.parametrize("a", [(600_000, 390_001), (999_000, 1000), (300_007, 650_000)])
def test_a_huge_tally_against_one_under_a_million_is_exact(a):
    b = nearest_of_size(a, 4 * 10**11)
    assert compare(a, b) == -compare(b, a) == (1 if precise(a, b) > 0.5 else -1)


def test_mpmath_settles_what_floats_cannot():
    a = (600_000, 390_001)
    pairs = [(a, nearest_of_size(a, size * 10**11)) for size in range(1, 6)]
    unsure = [(a, b) for a, b in pairs if quick_verdict(*a, *b) == UNSURE]
    assert unsure
    for a, b in unsure:
        assert exact_verdict(*a, *b) == (1 if precise(a, b) > 0.5 else -1)


def test_the_exact_steps_agree_with_fractions_on_both_sides_of_the_switch_to_mpmath():
    for a, b in [
        ((90, 40), (200, 89)),
        ((300, 0), (900, 2)),
        ((700, 350), (300, 150)),
        ((0, 400), (500, 500)),
    ]:
        assert exact_verdict(*a, *b) == -exact_verdict(*b, *a) == verdict(a, b)
    assert exact_verdict(150, 150, 400, 400) == exact_verdict(50_000, 50_000, 70_000, 70_000) == 0


def test_over_a_million_votes_each_what_floats_cannot_settle_is_a_tie():
    assert compare((10**12, 10**12 - 1), (10**12 - 1, 10**12 - 2)) == 0
    assert compare((10**12, 5 * 10**11), (10**12 - 1, 5 * 10**11)) == 1
    assert compare((10**12, 5 * 10**11), (10**12 - 1, 5 * 10**11 - 1)) == -1


def test_large_close_pairs_agree_with_a_precise_sum():
    generator = random.Random(4)
    for _ in range(150):
        d1, d2 = (int(10 ** generator.uniform(2, 6.7)) for _ in range(2))
        odds = 10 ** generator.uniform(0.01, 5)
        a, b = (round(odds * (d1 + 2 / 3)), d1), (round(odds * (d2 + 2 / 3)), d2)
        assert compare(a, b) == (1 if precise(a, b) > 0.5 else -1), (a, b)


def test_the_float_sums_stay_within_their_error_bound():
    generator = random.Random(5)
    for _ in range(200):
        d1, d2 = (int(10 ** generator.uniform(0, 6)) for _ in range(2))
        odds = 10 ** generator.uniform(0, 6)
        a, b = (round(odds * d1), d1), (round(odds * d2), d2)
        wins, losses, error = weights(*a, *b)
        chance = precise(a, b)
        assert abs(chance / (1 - chance) * losses / wins - 1) < 2 * error

import itertools
import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from betarank.beta.expansion import margin
from betarank.beta.median import median_odds
from betarank.beta.tails import exact_chance, weights
from betarank.beta.verdict import UNSURE, bounded_verdict, compare, exact_verdict, quick_verdict
from tests.order.crowds import PELL, ray, turning_point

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


def test_mpmath_settles_pairs_too_close_for_the_float_sums():
    a = (600_000, 390_001)
    pairs = [(a, nearest_of_size(a, size * 10**11)) for size in range(1, 6)]
    assert any(abs(wins / losses - 1) < error for wins, losses, error in (weights(*a, *b) for a, b in pairs))
    for a, b in pairs:
        assert {compare(a, b), exact_verdict(*a, *b)} == {1 if precise(a, b) > 0.5 else -1}


def test_the_exact_steps_agree_with_fractions_on_both_sides_of_the_switch_to_mpmath():
    for a, b in [
        ((90, 40), (200, 89)),
        ((300, 0), (900, 2)),
        ((700, 350), (300, 150)),
        ((0, 400), (500, 500)),
    ]:
        assert exact_verdict(*a, *b) == -exact_verdict(*b, *a) == verdict(a, b)
    assert exact_verdict(150, 150, 400, 400) == exact_verdict(50_000, 50_000, 70_000, 70_000) == 0


def test_a_tie_of_two_huge_tallies_is_found_exactly():
    up, down = PELL[-1]  # Fisher's table may be transposed, so this is the tie of (1, 0) and (up, down).
    assert quick_verdict(1, up, 0, down) == UNSURE
    assert compare((1, up), (0, down)) == verdict((1, up), (0, down)) == 0


def test_the_largest_tallies_are_told_apart():
    assert compare((10**12, 10**12 - 1), (10**12 - 1, 10**12 - 2)) == -1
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


def assert_the_series_is_right_or_unsure(a, b, truth):
    """Returns whether it was sure."""
    lead, doubt = margin(*a, *b)
    assert abs(lead) <= doubt or np.sign(lead) == truth(a, b), (a, b)
    return abs(lead) > doubt


def precise_verdict(a, b):
    return 1 if precise(a, b) > 0.5 else -1


def test_the_series_on_every_small_close_pair():
    liked = [(up, down) for up, down in tallies_up_to(90) if up > down]
    close = [
        (a, b)
        for a, b in itertools.combinations(liked, 2)
        if a[0] < b[0]
        and a[1] < b[1]
        and abs((3 * a[0] + 2) * (3 * b[1] + 2) - (3 * b[0] + 2) * (3 * a[1] + 2)) < 60
    ]
    assert (
        sum(assert_the_series_is_right_or_unsure(a, b, verdict) for a, b in close) > 0.9 * len(close) > 1000
    )


def test_the_series_errs_by_under_half_its_bound_where_the_verdict_turns():
    generator = random.Random(6)
    few = [(d1, d2) for d1 in range(12) for d2 in (d1 + 1, 2 * d1 + 2, 10 * d1 + 9, 10**4, 10**9)]
    for d1, d2 in few + [sorted(generator.sample(range(400), 2)) for _ in range(60)]:
        for odds in (1.5, 3, 30, 10**11 / d2):
            a = (round(odds * (d1 + 1)), d1)
            loser = (turning_point(a, d2), d2)
            winner = (loser[0] + 1, d2)
            assert precise(a, winner) - 0.5 < 1e-35 < precise(a, loser) - 0.5
            (above, doubt), (below, _) = margin(*a, *loser), margin(*a, *winner)
            assert above >= -doubt / 2 and below <= doubt / 2, (a, loser)


@pytest.mark.parametrize("start", [10, 1000, 100_000, 3_000_000])
def test_the_series_settles_neighbours_of_equal_odds(start):
    for a, b in itertools.combinations(ray(start, 3), 2):
        assert assert_the_series_is_right_or_unsure(a, b, precise_verdict)
        assert assert_the_series_is_right_or_unsure(b[::-1], a[::-1], precise_verdict)


def test_a_ranking_takes_for_ties_only_true_ones_and_pairs_within_a_hair_of_one():
    for a, b in [*TIES, *(((1, 0), tally) for tally in PELL)]:
        assert [bounded_verdict(*a, b[0] + more, b[1]) for more in (-1, 0, 1)] == [1, 0, -1]
    ties = Counter()
    for down, more in itertools.product((30, 300, 301, 400), range(20)):
        a = (7 * down + more, down)
        b = nearest_to_a_tie(a)
        if bounded_verdict(*a, *b) != compare(a, b):
            assert bounded_verdict(*a, *b) == 0 and abs(precise(a, b) - 0.5) < 1e-13
            ties[down] += 1
    assert set(ties) == {300, 301, 400}


def nearest_to_a_tie(a):
    """The series is nearly linear in a huge opponent's counts, so a search over its rounding finds one."""
    down = 10**11
    up = turning_point(a, down)
    odds = (up + 2 / 3 + margin(*a, up, down)[0] / (9 * a[1] + 6)) / (down + 2 / 3)
    steps = np.arange(200_000)
    miss = (odds * (down + 2 / 3) - 2 / 3 - up) + odds * steps
    step = int(np.argmin(abs(miss - miss.round())))
    return up + round(miss[step]), down + step

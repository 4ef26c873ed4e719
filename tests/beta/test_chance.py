import itertools
import random
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from betarank import BadInput
from betarank.beta.chance import chance, chances
from betarank.beta.interval import credible_interval

from .reference import exact, precise, tallies_up_to

PUBLISHED = [
    ((24, 3), (4, 0), "0.500366568915"),
    ((4, 0), (71, 10), "0.500002395138"),
    ((71, 10), (24, 3), "0.500122794223"),
    ((59, 249), (9, 49), "0.7088919200"),
    ((1199, 999), (999, 899), "0.8898254504"),
    ((16, 7), (21, 11), "0.609908"),
    ((90, 10), (2, 0), "0.713"),
]


@pytest.mark.parametrize("formula", ["auto", "3f2", "recurrence"])
@pytest.mark.parametrize(("a", "b", "digits"), PUBLISHED)
def test_published_values(a, b, digits, formula):
    found = chance(a, b, formula=formula)
    assert found == pytest.approx(float(digits), abs=10 ** (2 - len(digits)))  # Some sources cut, some round.
    assert found == pytest.approx(exact(a, b), abs=1e-15)


def test_exact_fractions():
    assert chance((24, 3), (4, 0), exact=True) == Fraction(1365, 2728)
    assert chance((4, 0), (71, 10), exact=True) == Fraction(6158339, 12316619)
    assert chance((7, 2), (3, 3), prior=(2, 5), exact=True) == exact((8, 6), (4, 7))
    huge = (10**12, 10**12 - 1)
    mean = Fraction(huge[0] + 1, sum(huge) + 2)
    assert chance(huge, (0, 0), exact=True) == mean


def test_ties_come_out_as_exactly_one_half():
    ties = [((5, 0), (13, 1)), ((1, 0), (13, 5)), ((1, 0), (83, 34)), ((34, 0), (83, 1))]
    for a, b in [*ties, ((0, 0), (10**12, 10**12)), ((10**12, 10**9), (10**12, 10**9))]:
        assert chance(a, b) == chance(b, a) == chance(a[::-1], b[::-1]) == 0.5


def test_every_small_pair_is_right_even_far_in_the_tails():
    for a, b in itertools.product([*tallies_up_to(10), (60, 0), (0, 60), (3, 200)], repeat=2):
        assert chance(a, b) == pytest.approx(exact(a, b), rel=1e-13, abs=0)


def test_random_pairs_of_all_sizes_agree_with_a_precise_sum():
    generator = random.Random(1)
    for _ in range(400):
        d1, d2 = (int(10 ** generator.uniform(0, 7)) for _ in range(2))
        odds = 10 ** generator.uniform(0, 6)
        gap = min((1 / d1 + 1 / d2) ** 0.5 * 10 ** generator.uniform(-1, 1.3), 20)
        a, b = (min(int(odds * d1), 10**12), d1), (min(int(odds * d2 * np.exp(gap)), 10**12), d2)
        a, b = sorted([a, b], key=lambda tally: (tally[0] + 1) / (tally[1] + 1))
        truth = precise(a, b)
        assert abs(chance(a, b) - truth) < min(1e-14, 1e-12 * truth + 1e-300), (a, b)
        assert abs(chance(b, a) - (1 - truth)) < 1e-14, (a, b)


def by_cumulants(a, b, prior):
    """Edgeworth's series for the gap in log odds. With 10^11 votes each way, its next term is near 1e-17."""
    with mpmath.workdps(50):
        cells = [count + mpmath.mpf(start) for count, start in zip(a + b, prior * 2, strict=True)]
        k1, k2, k3, k4 = (
            sum(sign ** (n + 1) * mpmath.psi(n, x) for sign, x in zip((1, -1, -1, 1), cells, strict=True))
            for n in range(4)
        )
        z, skew, kurtosis = -k1 / k2**0.5, k3 / k2**1.5, k4 / k2**2
        terms = skew / 6 * (z**2 - 1) + kurtosis / 24 * (z**3 - 3 * z)
        return mpmath.ncdf(-z) + mpmath.npdf(z) * (terms + skew**2 / 72 * (z**5 - 10 * z**3 + 15 * z))


@pytest.mark.parametrize("prior", [(1, 1), (0.5, 0.5), (0.1, 1234.567)])
def test_counts_near_the_limit_keep_their_precision(prior):
    generator = random.Random(2)
    for _ in range(20):
        a = generator.randrange(3 * 10**11, 10**12), generator.randrange(3 * 10**11, 10**12)
        scale = generator.uniform(0.4, 0.99)
        b = int(a[0] * scale + generator.gauss(0, 2e6)), int(a[1] * scale)
        assert abs(chance(a, b, prior=prior) - by_cumulants(a, b, prior)) < 1e-14


def test_jeffreys_prior_agrees_with_numerical_integration():
    for (u1, d1), (u2, d2) in [((0, 0), (1, 0)), ((90, 10), (2, 0)), ((0, 7), (0, 3))]:
        with mpmath.workdps(20):
            truth = mpmath.quad(  # With x = sin(t)^2 the density has no pole.
                lambda t, u1=u1, d1=d1, u2=u2, d2=d2: (
                    mpmath.sin(t) ** (2 * u1)
                    * mpmath.cos(t) ** (2 * d1)
                    * mpmath.betainc(u2 + 0.5, d2 + 0.5, 0, mpmath.sin(t) ** 2, regularized=True)
                ),
                mpmath.linspace(0, mpmath.pi / 2, 4),
            ) * (2 / mpmath.beta(u1 + 0.5, d1 + 0.5))
        assert abs(chance((u1, d1), (u2, d2), prior=(0.5, 0.5)) - truth) < 1e-14


@pytest.mark.parametrize("prior", [(0.5, 0.5), (1e-3, 2.3), (1e-9, 1e-7), (Fraction(29, 4), 3), (4, 2)])
def test_any_prior_agrees_with_the_recurrence(prior):
    pairs = [((0, 0), (3, 0)), ((0, 4), (0, 9)), ((15, 120), (46, 342)), ((2100, 1990), (2150, 1999))]
    for a, b in [*pairs, ((0, 3000), (2, 2500)), ((2500, 2600), (2700, 2500))]:
        assert chance(a, b, prior=prior) == pytest.approx(
            chance(a, b, prior=prior, formula="recurrence"), abs=1e-14
        )


@pytest.mark.parametrize("prior", [(1, 1), (0.5, 0.5), (1e-100, 1e-100), (1e-12, 10**12), (10**12, 10**12)])
def test_extreme_tallies_give_chances_that_follow_the_votes(prior):
    counts = np.array([0, 1, 2, 1999, 10**6, 10**12])
    u1, d1, u2, d2 = np.ix_(counts, counts, counts, counts)
    found = chance((u1, d1), (u2, d2), prior=prior)
    assert ((found >= 0) & (found <= 1)).all()
    np.testing.assert_allclose(found + found.transpose(2, 3, 0, 1), 1, atol=1e-13, rtol=0)
    assert np.diff(found, axis=0).min() > -1e-13
    assert np.diff(found, axis=1).max() < 1e-13


def test_the_3f2_formula_converges_where_its_terms_cancel_badly():
    a, b = (3000, 1000), (3100, 1040)
    assert chance(a, b, formula="3f2") == pytest.approx(exact(a, b), abs=1e-15)


def test_the_normal_approximation_improves_with_votes():
    for a, b, error in [((16, 7), (21, 11), 1e-2), ((1199, 999), (999, 899), 1e-4)]:
        assert 0 < abs(chance(a, b, formula="normal") - exact(a, b)) < error


@pytest.mark.parametrize("formula", ["auto", "3f2", "recurrence", "normal"])
def test_arrays_in_either_form_give_the_single_results(formula):
    rows = np.array([[5, 0], [24, 3]])
    singles = [chance(row, (4, 1), formula=formula) for row in rows.tolist()]
    assert chance(rows, (4, 1), formula=formula).tolist() == singles
    assert chance(tuple(rows.T.astype(np.float32)), rows[0] + [-1, 1], formula=formula).tolist() == singles
    assert chance(rows[:0], rows[:0], formula=formula).shape == (0,)


def test_stored_counts_may_pass_the_limit_on_imported_ones():
    a, b = (2 * 10**12, 30), (10**12 + 1, 14)
    assert abs(chances(*np.array([[*a, *b]]).T, (1, 1))[0] - precise(a, b)) < 1e-14


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"exact": True}, "too large for an exact fraction"),
        ({"formula": "3f2"}, "at most 20,000 votes"),
        ({"formula": "recurrence"}, "at most 20,000 votes"),
        ({"formula": "guess"}, "one of auto, 3f2"),
        ({"exact": True, "prior": (0.5, 0.5)}, "whole numbers"),
        ({"exact": True, "formula": "normal"}, "no formula"),
    ],
)
def test_refusals_name_their_cause(options, cause):
    with pytest.raises(BadInput, match=cause):
        chance((10**12, 10**11), (10**6, 10**5), **options)


@pytest.mark.parametrize("prior", [(1, 1), (0.5, 2)])
def test_a_credible_interval_leaves_equal_tails(prior):
    up, down = np.array([0, 24, 3, 880]), np.array([0, 3, 0, 120])
    for u, d, low, high in zip(up, down, *credible_interval(up, down, prior, 0.8), strict=True):
        below = [mpmath.betainc(u + prior[0], d + prior[1], 0, end, regularized=True) for end in (low, high)]
        assert list(map(float, below)) == pytest.approx([0.1, 0.9], abs=1e-10)


def test_a_credible_interval_of_huge_counts_is_the_normal_one():
    low, high = credible_interval(10**12 + 5, 10**12 + 5)
    assert (0.5 - low, high - 0.5) == pytest.approx([1.644853627 * 0.5 / (2 * 10**12) ** 0.5] * 2, rel=1e-4)


@pytest.mark.parametrize("arguments", [(-1, 0), (0, 1.5), (1, 1, (0, 1)), (1, 1, (1, 1), 90)])
def test_a_credible_interval_refuses_bad_input(arguments):
    with pytest.raises(BadInput):
        credible_interval(*arguments)

"""Derives the coefficients of the series in beta/median.py and beta/expansion.py, and holds both to them.

`python -m tests.beta.test_series` prints the coefficients.

The log odds of a Beta variable, and the gap between the log odds of two, have a characteristic function that
is a product of gamma functions. Inverting it tells where the median lies. That is done to many digits for a
few huge counts, where each term of the series is 10^15 times smaller than the last, so that fitting a
polynomial separates the terms. A second fit gives each term as a polynomial in the counts' proportions.
"""

import itertools
import random
from functools import cache

import pytest

from betarank.beta.expansion import margin
from betarank.beta.median import series_odds
from betarank.beta.precise import precise_context

mp = precise_context(500)
THIRD = mp.mpf(1) / 3
SIZES = [mp.mpf(10) ** -15 * step for step in (1, 2, 3, 4)]
"""Sums of the counts' reciprocals. There is one for each term that is sought."""
HERMITE = [
    (node, weight) for node, weight in zip(*mp.gauss_quadrature(20, "hermite"), strict=True) if node > 0
]


def lopsidedness(added, subtracted, cut=0):
    """Proportional to P(Z > cut) - 1/2, where Z adds and subtracts the logarithms of gamma variables.

    The arguments are their shapes. This is Gil-Pelaez's formula. Z is nearly normal, so a Gauss-Hermite rule
    of 20 nodes integrates it without error in the terms that are sought.
    """
    shapes = [(shape, 1) for shape in added] + [(shape, -1) for shape in subtracted]
    unit, at_zero = mp.sqrt(2 / sum(1 / x for x, _ in shapes)), sum(mp.loggamma(x) for x, _ in shapes)
    total = 0
    for node, weight in HERMITE:
        t = mp.mpc(0, node * unit)
        log_value = sum(mp.loggamma(x + sign * t) for x, sign in shapes) - at_zero - t * cut
        total += weight * mp.exp(log_value + node**2).imag / node
    return total


def root(function, scale):
    """The zero of a function that is all but straight between 0 and `scale`, by the secant method."""
    x, y = (0, scale), (function(0), function(scale))
    while abs(x[1] - x[0]) > scale * 1e-70:
        new = x[1] - y[1] * (x[1] - x[0]) / (y[1] - y[0])
        x, y = (x[1], new), (y[1], function(new))
    return x[1]


def median_series(size, w):
    """The true value of the series in `series_odds`, where its `s` is `size`."""
    p, q = (size * (1 + sign * mp.sqrt(1 - 4 * w)) / 2 for sign in (1, -1))
    a, b = 1 / p + THIRD, 1 / q + THIRD
    c = root(lambda c: lopsidedness([a], [b], mp.log(q / p * (1 + c) / (1 - c))), size**2)
    return c / ((p - q) * size)


def margin_series(size, rows, columns):
    """The true value of the series in `margin`, which makes the margin 0 where the chance is 1/2."""

    def counts(skew):
        """With 2/3 added. A skew of 0 gives two tallies of equal odds."""
        return [
            4 / size / ((1 + row * rows) * (1 + column * columns) + row * column * skew)
            for row, column in itertools.product((1, -1), repeat=2)
        ]

    def lead(skew):
        a, b, c, e = (count + THIRD for count in counts(skew))
        return lopsidedness([a, e], [b, c])

    a, b, c, e = counts(root(lead, size**2))
    return (b * c - a * e) / (a * e + b * c) / (rows * columns * size**2)


def fitted(samples, values, powers):
    """The coefficients, by their powers, of the polynomial that has these values at these points."""
    table = [[mp.fprod(map(pow, sample, each)) for each in powers] for sample in samples]
    return dict(zip(powers, mp.lu_solve(mp.matrix(table), mp.matrix(values)), strict=True))


def terms(series, shapes, variables, powers):
    """For each power of the size, its polynomial in `variables(*shape)`."""
    by_size = [[size] for size in SIZES], [(power,) for power in range(len(SIZES))]
    found = [fitted(by_size[0], [series(size, *shape) for size in SIZES], by_size[1]) for shape in shapes]
    samples = [variables(*shape) for shape in shapes]
    return [fitted(samples, [each[power] for each in found], powers) for power in by_size[1]]


@cache
def median_terms():
    """`second` to `fifth`, by the power of w."""
    shapes = [(mp.mpf(step) / 25,) for step in range(1, 6)]
    return terms(median_series, shapes, lambda w: (w,), [(power,) for power in range(5)])


def sum_and_product(rows, columns):
    v, w = (1 - rows**2) / 4, (1 - columns**2) / 4
    return v + w, v * w


@cache
def margin_terms():
    """`second` to `fourth`, by the powers of s and p."""
    shapes = list(itertools.combinations([mp.mpf(step) / 6 for step in range(1, 6)], 2))
    powers = [(i, j) for j in range(4) for i in range(4 - j)]
    return terms(margin_series, shapes, sum_and_product, powers)[:3]


def summed(series, size, *variables):
    return sum(
        size**order * coefficient * mp.fprod(map(pow, variables, powers))
        for order, term in enumerate(series)
        for powers, coefficient in term.items()
    )


def test_the_medians_series_has_the_derived_coefficients():
    """The counts are small, so that every term shows."""
    for a, b in itertools.permutations([1, 2, 3, 5, 9, 40], 2):
        p, q = 1 / (a - THIRD), 1 / (b - THIRD)
        c = (p - q) * (p + q) * summed(median_terms(), p + q, p * q / (p + q) ** 2)
        # The source rounds the last term's coefficients to multiples of 1e-12.
        rounding = float(2e-12 * (p + q) ** 5) + 1e-15
        assert series_odds(float(a), float(b)) == pytest.approx(
            q / p * (1 + c) / (1 - c), rel=rounding, abs=0
        )


def test_the_margins_series_has_the_derived_coefficients():
    draw = random.Random(1)
    for _ in range(50):
        u1, d1 = draw.randint(3, 9), draw.randint(0, 2)
        counts = u1, d1, u1 + draw.randint(9, 30), d1 + draw.randint(1, 9)
        a, b, c, e = (count + 2 * THIRD for count in counts)
        size = 1 / a + 1 / b + 1 / c + 1 / e
        rows, columns = (1 / a + 1 / b - 1 / c - 1 / e) / size, (1 / a - 1 / b + 1 / c - 1 / e) / size
        series = summed(margin_terms(), size, *sum_and_product(rows, columns))
        expected = 9 * (a * e - b * c + rows * columns * size**2 * (a * e + b * c) * series)
        assert margin(*counts)[0] == pytest.approx(expected, abs=1e-12)


if __name__ == "__main__":
    for file, series, letters in (("median.py", median_terms(), "w"), ("expansion.py", margin_terms(), "sp")):
        names = {"second": 405, "third": 25515, "fourth": 3444525, "fifth": 10**6}
        for (name, divisor), term in zip(names.items(), series, strict=False):
            parts = (
                f"{number:+.9g}" + "".join(f" {x}^{n}" for x, n in zip(letters, powers, strict=True) if n)
                for powers, coefficient in term.items()
                if (number := round(float(coefficient * divisor), 6))
            )
            print(f"{file}: {name} = ({' '.join(parts)}) / {divisor}")

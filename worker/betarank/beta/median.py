"""The sort key of a tally, and how close two keys must be for the pairwise verdict to contradict them.

Keys are stored, so they must come out bit for bit the same on every machine. Only + - * / are used,
which IEEE 754 defines exactly. Any change to the arithmetic here changes the stored format.

tests/beta/test_series.py derives the coefficients of `series_odds`.
"""

from betarank.columns.jit import lean_kernel

# Votes on the minority side from which the series alone is right to the last bit or two.
_SERIES_FROM = 150

# Wherever a verdict was found to contradict two keys, their logarithms differed by at most 0.0025 / s^2 for
# each of the two tallies, with s = min(up, down) + 1. This is twice that.
_REACH = 0.005
# Covers the rounding of a key.
_REACH_FLOOR = 1e-14


@lean_kernel
def median_odds(up: int, down: int) -> float:
    """m / (1 - m) for the median m of Beta(up + 1, down + 1).

    >>> median_odds(7, 7), round(median_odds(1, 0), 12)  # The median of Beta(2, 1) is 1 / sqrt(2).
    (1.0, 2.414213562373)
    """
    if up == down:
        return 1.0
    a, b = min(up, down) + 1.0, max(up, down) + 1.0
    odds = series_odds(a, b)
    step = 1.0 if a <= _SERIES_FROM else 0.0
    while abs(step) > 1e-8:  # Newton's method squares the error.
        step = _newton_step(a, b, odds)
        odds -= odds * (step - step * step / 2)
    return odds if up < down else 1 / odds


@lean_kernel
def reach(up: int, down: int) -> float:
    """Two tallies whose log odds differ by more than the sum of their reaches compare as their odds do."""
    minority = min(up, down) + 1.0
    return _REACH / (minority * minority) + _REACH_FLOOR


@lean_kernel
def series_odds(a: float, b: float) -> float:
    """The median odds of Beta(a, b) by an asymptotic series. Relative error: 0.001 / min(a, b)^6."""
    p, q = 3 / (3 * a - 1), 3 / (3 * b - 1)
    s = p + q
    w = p * q / (s * s)
    second = (4 + 2 * w) / 405
    third = (8 - w * (4 + 4 * w)) / 25515
    fourth = (-3712 + w * (5736 + w * (420 - 1688 * w))) / 3444525
    fifth = (-115.687356 + w * (292.315093 + w * (-19.512349 + w * (12.198086 + w * 54.746976)))) / 1e6
    c = (p - q) * s * (second + s * (third + s * (fourth + s * fifth)))
    odds = (3 * a - 1) / (3 * b - 1)
    return odds + odds * (2 * c / (1 - c))


@lean_kernel
def _newton_step(a: float, b: float, odds: float) -> float:
    """By how much log(odds) is too high.

    At the median, a + b - 1 trials give at least `a` successes half of the time. `excess` is the chance of
    that less the chance of fewer.
    """
    term, excess, step = 1.0, 1.0, 0.0  # In units of the chance of exactly a successes.
    while term > 1e-17:
        step += 1
        term *= (b - step) * odds / (a + step)
        excess += term
    term, step = 1.0, 0.0
    while term > 1e-17:
        term *= (a - step) / ((b + step) * odds)
        excess -= term
        step += 1
    return excess * (1 + odds) / (2 * a)

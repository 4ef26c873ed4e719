"""The verdict on a close pair in constant time, by an asymptotic series for where the chance is 1/2.

Add 2/3 to each of the four counts. P(A beats B) is 1/2 where the two tallies' odds are nearly equal, and the
series, in the counts' reciprocals, says how nearly. Every difference is taken in integers, so the series
keeps its relative precision however close the tallies are.

tests/beta/test_series.py derives the coefficients.
"""

from betarank.columns.jit import lean_kernel

# Bounds on the error of `series`. The terms left out come to at most _REMAINDER * size^3: that is four times
# the most that was measured. _ROUNDING covers the floats' rounding.
_REMAINDER = 1e-3
_ROUNDING = 2e-16


@lean_kernel
def margin(u1: int, d1: int, u2: int, d2: int) -> tuple[float, float]:
    """A number that is positive if A beats B, and a bound on its error.

    Both tallies must have more upvotes than downvotes, or both fewer. One of them must have more votes of
    each kind than the other.
    """
    a, b, c, e = 3.0 * u1 + 2, 3.0 * d1 + 2, 3.0 * u2 + 2, 3.0 * d2 + 2
    total = (a + b) * c * e + (c + e) * a * b
    size = 3 * total / (a * b * c * e)  # The sum of the reciprocals.
    # How unevenly they are shared between the two tallies, and between up and down: from -1 to 1.
    rows, columns = ((c - a) * b * e + (e - b) * a * c) / total, ((b - a) * c * e + (e - c) * a * b) / total
    v, w = (1 - rows * rows) / 4, (1 - columns * columns) / 4
    s, p = v + w, v * w
    second = 4 + 2 * s + p
    third = 8 - s * (4 + 4 * s) + p * (10 + 2 * s + 2 * p)
    fourth = s * (5736 + s * (420 - 1688 * s)) - 3712
    fourth += p * (s * (6324 + 3372 * s) - 8940 + p * (2100 * s - 2019 - 4 * p))
    series = second * (1 / 405) + size * (third * (1 / 25515) + size * fourth * (1 / 3444525))
    scale = rows * columns * size * size * (a * e + b * c)
    lead = 9 * cross(u1, d1, u2, d2) + 6 * (u1 + d2 - u2 - d1)  # a e - b c
    return lead + scale * series, abs(scale) * (_REMAINDER * size**3 + _ROUNDING)


@lean_kernel
def cross(u1: int, d1: int, u2: int, d2: int) -> float:
    """u1 d2 - u2 d1 for counts below 2^42, subtracted in integers that don't overflow."""
    split = 1 << 21
    high, low = u1 * (d2 // split) - u2 * (d1 // split), u1 * (d2 % split) - u2 * (d1 % split)
    return float(high + low // split) * split + low % split

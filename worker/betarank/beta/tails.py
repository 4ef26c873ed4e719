"""P(A beats B) for whole numbers, as the two tails of a hypergeometric distribution (Fisher's exact test).

Measured from the cut between them, the tails stand in the ratio

    (u1 + 1) (d2 + 1) tail(u1, d1, u2, d2)  :  (u2 + 1) (d1 + 1) tail(u2, d2, u1, d1)

where `tail` is the series 3F2(-u1, -d2, 1; u2 + 2, d1 + 2; 1). No factorial is needed.
"""

from fractions import Fraction
from math import comb

from betarank.columns.jit import lean_kernel

_ROUNDOFF = 2.0**-53
_NEGLIGIBLE = 2.0**-56

# Terms in an exact sum. The cost grows with their square, and is a few seconds at worst here.
EXACT_TERMS_MAX = 20_000


@lean_kernel
def weights(u1: int, d1: int, u2: int, d2: int) -> tuple[float, float, float]:
    """The ratio above for a close pair, and a bound on each side's relative error. O(sqrt(votes)) steps."""
    win = wins = loss = losses = 1.0
    step = 0.0
    while win > wins * _NEGLIGIBLE or loss > losses * _NEGLIGIBLE:
        win *= (u1 - step) * (d2 - step) / ((u2 + 2.0 + step) * (d1 + 2.0 + step))
        loss *= (u2 - step) * (d1 - step) / ((u1 + 2.0 + step) * (d2 + 2.0 + step))
        wins, losses, step = wins + win, losses + loss, step + 1
    # Each step rounds five times. The terms shrink ever faster, so those that are left out add up to less
    # than one more rounding for each step.
    return (u1 + 1.0) * (d2 + 1.0) * wins, (u2 + 1.0) * (d1 + 1.0) * losses, (6 * step + 4) * _ROUNDOFF


def exact_terms(u1: int, d1: int, u2: int, d2: int) -> int:
    """A measure of the work in `exact_chance`. It is never more than either tally's votes."""
    return min(u1, d2) + min(d1, u2)


def exact_chance(u1: int, d1: int, u2: int, d2: int) -> Fraction:
    """P(A beats B) under the uniform prior.

    >>> exact_chance(24, 3, 4, 0)
    Fraction(1365, 2728)
    """
    # Neither swap changes the chance, and they make the binomial coefficients as small as can be.
    (u1, d2), (d1, u2) = sorted((u1, d2)), sorted((d1, u2))
    term = total = comb(u1 + u2 + 1, u1) * comb(d1 + d2 + 1, d1 + 1)
    for step in range(u1):
        term = term * ((u1 - step) * (d2 - step)) // ((u2 + 2 + step) * (d1 + 2 + step))
        total += term
    return Fraction(total, comb(u1 + d1 + u2 + d2 + 2, u1 + d1 + 1))

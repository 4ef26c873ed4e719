"""The published order straight from its definition: every pair, exact fractions, nothing from the product."""

from fractions import Fraction
from functools import cache, lru_cache
from math import comb, inf

from scipy.special import betaincinv

NEAR_PLACES = 100


def published_order(tallies, created=None):
    """The ids of a dict from id to (up, down), best first. `created` has the times of any of them."""
    distinct = frozenset(map(tuple, tallies.values()))
    position, age = _positions(distinct), created or {}
    return sorted(
        tallies, key=lambda comment: (position[tuple(tallies[comment])], age.get(comment, inf), comment)
    )


def chance(a, b):
    """P(A beats B) as a hypergeometric tail."""
    (u1, d1), (u2, d2) = a, b
    if u1 < d2:  # The mirror image has the shorter sum.
        return chance((d2, u2), (d1, u1))
    m1, m2, k = u1 + d1 + 1, u2 + d2 + 1, u1 + u2 + 1
    total, term = 0, comb(m2, u2 + 1) * comb(m1, u1)
    for j in range(u2 + 1, m2 + 1):
        total += term
        term = term * (m2 - j) * (k - j) // ((j + 1) * (m1 - k + j + 1))
    return Fraction(total, comb(m1 + m2, k))


@lru_cache(maxsize=2**20)
def verdict(a, b):
    """1, 0 or -1. A median lies within a standard deviation of its mean, which spares most pairs the sum."""
    (mean_a, variance_a), (mean_b, variance_b) = _moments(a), _moments(b)
    lead = mean_a - mean_b
    if lead * lead <= 2 * (variance_a + variance_b) + 1e-20:  # Wide enough for any rounding.
        lead = chance(a, b) - Fraction(1, 2)
    return (lead > 0) - (lead < 0)


@cache
def _moments(tally):
    a, b = tally[0] + 1, tally[1] + 1
    return a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))


@cache
def _merit(tally):
    """The posterior median's odds, then the number of votes."""
    up, down = tally
    return float(betaincinv(up + 1, down + 1, 0.5) / betaincinv(down + 1, up + 1, 0.5)), up + down


@lru_cache(maxsize=1024)
def _positions(distinct):
    tallies = sorted(distinct, key=_merit, reverse=True)
    # Bit j of above[i] says that tallies[j] is tallies[i] or beats it: at first directly, then via others.
    above = [1 << i for i in range(len(tallies))]
    for i, a in enumerate(tallies):
        for j, b in enumerate(tallies[:i]):
            result = verdict(a, b) if i - j <= NEAR_PLACES else -1
            above[i] |= (result < 0) << j
            above[j] |= (result > 0) << i
    for k in range(len(tallies)):
        above = [bits | above[k] if bits >> k & 1 else bits for bits in above]

    blocks = {}  # Tallies on a common cycle have the same ones above them. Best members come first.
    for i, bits in enumerate(above):
        blocks.setdefault(bits, []).append(i)
    order, placed = [], 0
    while blocks:
        free = next(bits for bits, block in blocks.items() if (bits & ~placed).bit_count() == len(block))
        order += blocks.pop(free)
        placed |= free
    return {tallies[i]: position for position, i in enumerate(order)}

"""Slow, plain mathematics that shares nothing with the product."""

from fractions import Fraction
from math import comb

import mpmath


def exact(a, b):
    """P(A beats B) as the tail of Fisher's exact test."""
    (u1, d1), (u2, d2) = a, b
    m1, m2, k = u1 + d1 + 1, u2 + d2 + 1, u1 + u2 + 1
    wins = sum(comb(m2, j) * comb(m1, k - j) for j in range(u2 + 1, min(m2, k) + 1))
    return Fraction(wins, comb(m1 + m2, k))


def verdict(a, b):
    lead = exact(a, b) - Fraction(1, 2)
    return (lead > 0) - (lead < 0)


def precise(a, b):
    """P(A beats B) to 40 digits at any size, given a minority small enough to sum over."""
    (u1, d1), (u2, d2) = a, b
    with mpmath.workdps(70):
        m1, m2, k = u1 + d1 + 1, u2 + d2 + 1, u1 + u2 + 1
        j = u2 + 1
        first = mpmath.binomial(m2, j) * mpmath.binomial(m1, k - j) / mpmath.binomial(m1 + m2, k)
        term, total = 1 << 160, 0
        while term:
            total += term
            term = term * (m2 - j) * (k - j) // ((j + 1) * (m1 - k + j + 1))
            j += 1
        return first * mpmath.ldexp(total, -160)


def tallies_up_to(votes):
    return [(up, total - up) for total in range(votes + 1) for up in range(total + 1)]

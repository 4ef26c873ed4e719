"""Published ways to find P(A beats B). They are references for `chance`, and slower or rougher than it."""

import math
from collections.abc import Callable

from betarank.beta.precise import precise_context
from betarank.beta.tally import prior_votes
from betarank.errors import BadInput

# Votes in a tally, its prior included. The two exact formulas take a step for each, and seconds by here.
FORMULA_VOTES_MAX = 20_000


def by_3f2(u1: int, d1: int, u2: int, d2: int, alpha: float, beta: float) -> float:
    """The closed form of the Possibly Wrong post. Its series ends only under a whole-number prior."""
    up, down = prior_votes((alpha, beta))
    u1, d1, u2, d2 = u1 + up, d1 + down, u2 + up, d2 + down
    _check_size(u1 + d1, u2 + d2)
    mp = precise_context(80)
    # The terms alternate and cancel, and mpmath gives up early unless it may use this many bits.
    series = mp.hyp3f2(
        -d2, u2 + 1, u1 + u2 + 2, u2 + 2, u1 + u2 + d1 + 3, 1, maxprec=1000 + 40 * d2, maxterms=d2 + 2
    )
    above = mp.fprod(map(mp.factorial, (u1 + u2 + 1, u1 + d1 + 1, u2 + d2 + 1)))
    below = mp.fprod(map(mp.factorial, (u1, u2 + 1, d2, u1 + u2 + d1 + 2)))
    return float(series * above / below)


def by_recurrence(u1: int, d1: int, u2: int, d2: int, alpha: float, beta: float) -> float:
    """John Cook's recurrence: from two equal tallies, where the chance is 1/2, add one vote at a time."""
    _check_size(u1 + d1, u2 + d2)
    mp = precise_context(160)
    a, b = mp.mpf(alpha) + min(u1, u2), mp.mpf(beta) + min(d1, d2)
    g, h, table = mp.mpf(0.5), mp.beta(2 * a, 2 * b) / mp.beta(a, b) ** 2, [a, b, a, b]
    for cell, (sign, votes) in enumerate([(1, u1 - u2), (-1, d1 - d2), (-1, u2 - u1), (1, d2 - d1)]):
        for _ in range(votes):
            x, same_tally, same_side = table[cell], table[cell ^ 1], table[cell ^ 2]
            g += sign * h / x
            h *= (x + same_tally) * (x + same_side) / (x * mp.fsum(table))
            table[cell] += 1
    return max(float(g), 0.0)


def by_normal(u1: int, d1: int, u2: int, d2: int, alpha: float, beta: float) -> float:
    """John Cook's approximation: two normal distributions with the same means and variances."""
    (mean1, variance1), (mean2, variance2) = (
        (a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1)))
        for a, b in ((u1 + alpha, d1 + beta), (u2 + alpha, d2 + beta))
    )
    return math.erfc((mean2 - mean1) / math.sqrt(2 * (variance1 + variance2))) / 2


def _check_size(*votes: int) -> None:
    if max(votes) > FORMULA_VOTES_MAX:
        raise BadInput(
            f"this formula takes at most {FORMULA_VOTES_MAX:,} votes a tally; the default takes any"
        )


FORMULAS: dict[str, Callable[[int, int, int, int, float, float], float]] = {
    "3f2": by_3f2,
    "recurrence": by_recurrence,
    "normal": by_normal,
}

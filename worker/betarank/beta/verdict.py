"""The verdict on two tallies: whether A's approval rate is more likely than not to be above B's.

A pair goes through a chain of tests until one settles it. Each is slower and more precise than the last.
"""

from functools import lru_cache

import numpy as np

from betarank.beta.expansion import margin
from betarank.beta.precise import precise_context
from betarank.beta.tails import EXACT_TERMS_MAX, exact_chance, exact_terms, weights
from betarank.beta.tally import UNIFORM, Tally, checked_tally, prior_votes
from betarank.columns.jit import lean_kernel

UNSURE = 2

# Votes. If all four counts are larger, an exact sum could take minutes, so what floats can't settle is a tie.
EXACT_VOTES_MAX = 1_000_000

# Votes. A ranking sums the tails only if one of the four counts is at most this, which takes about 200 steps.
# With larger counts the series of expansion.py settles all but made-up pairs. Stored orders depend on it.
SUMMED_VOTES_MAX = 300

# These are numpy integers, because numba would compile `_float_verdict` once for each plain constant.
_ANY_SUM, _SHORT_SUM = np.int64(EXACT_VOTES_MAX), np.int64(SUMMED_VOTES_MAX)

# Terms up to which exact integers are quicker than a first try in mpmath.
_FEW_TERMS = 100
_PRECISE_BITS = 256


def compare(a: Tally, b: Tally, prior: Tally = UNIFORM) -> int:
    """1 if tally `a` beats tally `b`, -1 if `b` beats `a`, and 0 for a tie.

    The answer is exact, except that two tallies with over a million votes each way tie when floats can't
    tell them apart. The prior's two numbers must be whole.

    >>> compare((24, 3), (4, 0)), compare((5, 0), (13, 1))
    (1, 0)
    >>> compare((1, 0), (70, 30)), compare((1, 0), (70, 30), prior=(3, 3))
    (1, -1)
    """
    (u1, d1), (u2, d2), (up, down) = checked_tally(a), checked_tally(b), prior_votes(prior)
    counts = u1 + up, d1 + down, u2 + up, d2 + down
    verdict = quick_verdict(*counts)
    return exact_verdict(*counts) if verdict == UNSURE else verdict


@lean_kernel
def quick_verdict(u1: int, d1: int, u2: int, d2: int) -> int:
    """1, 0 or -1 as for `compare`, or UNSURE. Takes at most some thousands of steps at any size."""
    return _float_verdict(u1, d1, u2, d2, _ANY_SUM)


@lean_kernel
def bounded_verdict(u1: int, d1: int, u2: int, d2: int) -> int:
    """The verdict that rankings go by: what some hundreds of steps in floats can't settle is a tie.

    Every true tie comes out as a tie. So do pairs whose chance is within 10^-13 of a half, but no others.
    """
    verdict = _float_verdict(u1, d1, u2, d2, _SHORT_SUM)
    return 0 if verdict == UNSURE else verdict


@lean_kernel
def _float_verdict(u1: int, d1: int, u2: int, d2: int, summed_max: np.int64) -> int:
    """The tails are summed only if the least of the four counts is at most `summed_max`."""
    # A tally with more upvotes than downvotes beats an even one, which beats one with fewer.
    lean1, lean2 = _sign(u1 - d1), _sign(u2 - d2)
    if lean1 != lean2 or lean1 == 0:
        return _sign(lean1 - lean2)
    # So does a tally that is better in one count and no worse in the other.
    more_up, more_down = _sign(u1 - u2), _sign(d1 - d2)
    if more_up != more_down or more_up == 0:
        return _sign(more_up - more_down)
    # A hypergeometric distribution's median is within 1 of its mean, which settles all but close pairs. The
    # products could overflow as integers, and rounding them to floats never reverses their order.
    if float(u1) * d2 > (u2 + 1.0) * (d1 + 1.0):
        return 1
    if float(u2) * d1 > (u1 + 1.0) * (d2 + 1.0):
        return -1
    lead, doubt = margin(u1, d1, u2, d2)
    if abs(lead) <= doubt and min(u1, d1, u2, d2) <= summed_max:
        wins, losses, error = weights(u1, d1, u2, d2)
        lead, doubt = wins - losses, (wins + losses) * error
    if abs(lead) > doubt:
        return 1 if lead > 0 else -1
    return 0 if min(u1, d1, u2, d2) > EXACT_VOTES_MAX else UNSURE


@lru_cache(maxsize=65_536)
def exact_verdict(u1: int, d1: int, u2: int, d2: int) -> int:
    """The verdict on a pair that `quick_verdict` left UNSURE.

    A pair too large for exact integers ties if its chances agree to 70 digits. None is known.
    """
    u1, d1, u2, d2 = int(u1), int(d1), int(u2), int(d2)  # numpy's integers would overflow.
    terms = exact_terms(u1, d1, u2, d2)
    verdict = _precise_verdict(u1, d1, u2, d2) if terms > _FEW_TERMS else 0
    if verdict or terms > EXACT_TERMS_MAX:
        return verdict
    lead = 2 * exact_chance(u1, d1, u2, d2) - 1
    return (lead > 0) - (lead < 0)


def _precise_verdict(u1: int, d1: int, u2: int, d2: int) -> int:
    context = precise_context(_PRECISE_BITS)
    first, second = (
        (a + 1) * (e + 1) * context.hyper([-a, -e, 1], [b + 2, c + 2], 1, maxterms=min(a, e) + 2)
        for a, b, c, e in ((u1, d1, u2, d2), (u2, d2, u1, d1))
    )
    doubt = context.ldexp(first, 16 - _PRECISE_BITS)
    return int(first - second > doubt) - int(second - first > doubt)


@lean_kernel
def _sign(number: int) -> int:
    return 1 if number > 0 else -1 if number < 0 else 0

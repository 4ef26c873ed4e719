"""The chance that one tally's approval rate is above another's."""

import math
from fractions import Fraction
from typing import Any, Literal, overload

import numpy as np

from betarank.beta.expansion import cross
from betarank.beta.formulas import FORMULAS
from betarank.beta.integral import trailing_chance
from betarank.beta.tails import EXACT_TERMS_MAX, exact_chance, exact_terms, weights
from betarank.beta.tally import UNIFORM, Prior, checked_prior, checked_tallies, checked_tally, prior_votes
from betarank.columns.arrays import Floats, Ints
from betarank.columns.jit import lean_kernel
from betarank.errors import BadInput

# The hypergeometric's standard deviation up to which its tails are summed. Beyond, the integral is quicker.
_SUM_SPREAD_MAX = 400
# A lower limit for counts whose products don't fit a float exactly, as a long sum would add up the errors.
_ROUNDED_SUM_SPREAD_MAX = 30

_Single = tuple[int, int] | list[int]
_Many = tuple[Ints | int, Ints | int] | Ints


@overload
def chance(a: _Single, b: _Single, *, prior: Prior = ..., exact: Literal[True]) -> Fraction: ...
@overload
def chance(  # type: ignore[overload-overlap]
    a: _Single, b: _Single, *, prior: Prior = ..., exact: Literal[False] = ..., formula: str = ...
) -> float: ...
@overload
def chance(a: _Many, b: _Many, *, prior: Prior = ..., formula: str = ...) -> Floats: ...
def chance(a: Any, b: Any, *, prior: Prior = UNIFORM, exact: bool = False, formula: str = "auto") -> Any:
    """P(A's true approval rate is above B's), given their (up, down) tallies and any positive Beta prior.

    The error is about 1e-14 at worst for counts up to 10^12, and the time is bounded.

    >>> chance((5, 0), (13, 1))
    0.5
    >>> round(chance((90, 10), (2, 0), prior=(0.5, 0.5)), 6)
    0.487256

    For many tallies at once, give a pair of numpy arrays (ups, downs), or one array whose rows are tallies.
    They broadcast.

    >>> chance((np.array([1, 90]), np.array([0, 10])), (2, 0)).round(3)
    array([0.4  , 0.713])

    `exact=True` gives a Fraction. It needs a whole-number prior, and may be refused once both tallies have
    over 20,000 votes.

    >>> chance((24, 3), (4, 0), exact=True)
    Fraction(1365, 2728)

    `formula` picks a published alternative: "3f2", "recurrence" or "normal", which is an approximation.

    >>> [round(chance((16, 7), (21, 11), formula=name), 4) for name in ("3f2", "recurrence", "normal")]
    [0.6099, 0.6099, 0.6064]
    """
    if exact:
        return _fraction(a, b, prior, formula)
    alpha, beta = (1.0, 1.0) if prior is UNIFORM else map(float, checked_prior(prior))
    u1, d1 = checked_tallies(a)
    u2, d2 = checked_tallies(b)
    if formula != "auto" and formula not in FORMULAS:
        raise BadInput(f"formula is one of auto, {', '.join(FORMULAS)}, not {formula!r}")
    one = _chance if formula == "auto" else FORMULAS[formula]
    if type(u1) is int and type(u2) is int:
        return one(u1, d1, u2, d2, alpha, beta)
    try:
        u1, d1, u2, d2 = np.broadcast_arrays(u1, d1, u2, d2)
    except ValueError as error:
        raise BadInput(f"the arrays of counts differ in shape: {error}") from None
    if formula == "auto":
        return chances(u1, d1, u2, d2, (alpha, beta))
    return np.vectorize(one, otypes=[float])(u1, d1, u2, d2, alpha, beta)


def chances(u1: Ints, d1: Ints, u2: Ints, d2: Ints, prior: Prior) -> Floats:
    """`chance` on arrays of one shape, unchecked, so that it also takes counts up to `STORED_COUNT_MAX`."""
    rows, out = np.stack([u1, d1, u2, d2], axis=-1).reshape(-1, 4), np.empty(u1.shape)
    _fill(np.ascontiguousarray(rows), float(prior[0]), float(prior[1]), out.reshape(-1))
    return out


def _fraction(a: Any, b: Any, prior: Prior, formula: str) -> Fraction:
    if formula != "auto":
        raise BadInput("exact=True takes no formula")
    (u1, d1), (u2, d2), (up, down) = checked_tally(a), checked_tally(b), prior_votes(prior)
    counts = u1 + up, d1 + down, u2 + up, d2 + down
    if exact_terms(*counts) > EXACT_TERMS_MAX:
        raise BadInput(f"too large for an exact fraction: both tallies have over {EXACT_TERMS_MAX:,} votes")
    return exact_chance(*counts)


@lean_kernel
def _fill(rows: Ints, alpha: float, beta: float, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = _chance(rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3], alpha, beta)


@lean_kernel
def _chance(u1: int, d1: int, u2: int, d2: int, alpha: float, beta: float) -> float:
    up, down = math.ceil(alpha) - 1, math.ceil(beta) - 1  # The prior's whole part moves into the tallies.
    u1, d1, u2, d2, alpha, beta = u1 + up, d1 + down, u2 + up, d2 + down, alpha - up, beta - down
    a, b, c, e = u1 + alpha, d1 + beta, u2 + alpha, d2 + beta
    if (a == c and b == e) or (a == b and c == e and alpha == beta):
        return 0.5
    lead = (cross(u1, d1, u2, d2) + alpha * (d2 - d1) + beta * (u1 - u2)) / (a + b + c + e)
    spread = 1 / math.sqrt(1 / a + 1 / b + 1 / c + 1 / e)
    short = spread <= (_SUM_SPREAD_MAX if a * e < 2**53 else _ROUNDED_SUM_SPREAD_MAX)
    if alpha == beta == 1 and short and abs(lead) <= 4 * spread + 8:
        wins, losses, _ = weights(u1, d1, u2, d2)
        tie = abs(wins - losses) <= 1e-15 * wins  # So that an exact tie gives exactly 0.5.
        return 0.5 if tie else wins / (wins + losses)
    if lead > 0:
        return max(1 - trailing_chance(c, e, a, b, -lead), 0.0)
    return min(trailing_chance(a, b, c, e, lead), 1.0)

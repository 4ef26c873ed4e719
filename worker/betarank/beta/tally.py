"""What a tally and a prior may be, and the checks that every public function shares."""

import math
import reprlib
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from betarank.columns.arrays import Ints
from betarank.errors import BadInput

Tally = tuple[int, int]
"""(up, down)."""

Prior = tuple[float | Fraction, float | Fraction]
"""The parameters (a, b) of a Beta distribution."""

UNIFORM = (1, 1)
"""The default prior, Beta(1, 1). A prior (a, b) is worth a - 1 upvotes and b - 1 downvotes."""

# Votes, in a count or a prior. Floats hold such counts exactly and still tell neighbours' medians apart.
COUNT_MAX = 10**12
# Live votes add to an imported count, so a stored one may be larger.
STORED_COUNT_MAX = 2 * COUNT_MAX
# Products of smaller priors would vanish as floats.
PRIOR_MIN = 1e-100


def checked_tally(tally: Any) -> Tally:
    """The tally as two ints.

    >>> checked_tally([24.0, 3])
    (24, 3)
    """
    up, down = _pair(tally, "a tally is a pair (up, down)")
    return checked_count(up), checked_count(down)


def checked_tallies(tallies: Any) -> tuple[Any, Any]:
    """Ups and downs: ints for one tally; arrays for a pair of arrays or an array of (up, down) rows."""
    if isinstance(tallies, np.ndarray) and tallies.ndim > 1:
        if tallies.shape[-1] != 2:
            raise BadInput(f"an array of tallies has rows (up, down), not the shape {tallies.shape}")
        tallies = tallies[..., 0], tallies[..., 1]
    up, down = _pair(tallies, "a tally is a pair (up, down)")
    if getattr(up, "ndim", 0) or getattr(down, "ndim", 0):
        return checked_counts(up), checked_counts(down)
    return checked_count(up), checked_count(down)


def checked_count(count: Any) -> int:
    if type(count) is int and 0 <= count <= COUNT_MAX:
        return count
    count = _plain(count)
    if not (_is_number(count) and 0 <= count <= COUNT_MAX and count % 1 == 0):
        raise BadInput(f"a count is a whole number from 0 to {COUNT_MAX:,}, not {reprlib.repr(count)}")
    return int(count)


def checked_counts(counts: Any, most: int = COUNT_MAX) -> Ints:
    """An array of counts, of any shape, as int64."""
    array = np.asarray(counts)
    if array.dtype.kind not in "iuf":
        array = np.array([checked_count(count) for count in array.flat], np.int64).reshape(array.shape)
    good = (array >= 0) & (array <= np.int64(most))
    if array.dtype.kind == "f":
        good &= array == np.floor(array)
    if not good.all():
        checked_count(array[~good][0])
    return array.astype(np.int64, copy=False)


def checked_prior(prior: Any) -> tuple[Any, Any]:
    """Any two positive numbers: ints where they are whole, else as they came."""
    a, b = map(_plain, _pair(prior, "a prior is a pair (a, b)"))
    if not all(_is_number(value) and PRIOR_MIN <= value <= COUNT_MAX for value in (a, b)):
        given = ",".join(str(value) if _is_number(value) else repr(value) for value in (a, b))
        raise BadInput(f"a prior is two positive numbers from {PRIOR_MIN} to {COUNT_MAX:,}, not {given}")
    return (a if a % 1 else math.floor(a)), (b if b % 1 else math.floor(b))


def prior_votes(prior: Any) -> Tally:
    """The votes that a whole-number prior adds to every tally.

    >>> prior_votes((3, 2))
    (2, 1)
    """
    if prior is UNIFORM:
        return 0, 0
    a, b = checked_prior(prior)
    if a % 1 or b % 1:
        raise BadInput(f"this takes a prior of whole numbers, such as 3,2, not {a},{b}")
    return a - 1, b - 1


def _pair(value: Any, rule: str) -> tuple[Any, Any]:
    try:
        if len(value) == 2 and not isinstance(value, bytes):
            return value[0], value[1]
    except (TypeError, KeyError):
        pass
    raise BadInput(f"{rule}, not {reprlib.repr(value)}")


def _plain(value: Any) -> Any:
    """numpy's narrow scalars would overflow when compared with the limits."""
    return value.item() if isinstance(value, np.generic) else value


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)

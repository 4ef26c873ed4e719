"""What a tally is sorted by: its method's key, then its weight, both descending.

These values are stored, so every machine must get the same bits: they use + - * / and sqrt alone.
"""

import math
from statistics import NormalDist

from betarank.beta.median import median_odds, reach
from betarank.columns.jit import lean_kernel
from betarank.order.methods import KEYED

PAIRWISE, WILSON, AVERAGE, NET = range(len(KEYED))


def wilson_z(confidence: float) -> float:
    """The normal quantile of a two-sided interval, rounded so that no maths library's last digit shows.

    >>> wilson_z(0.8)
    1.281551565545
    """
    return round(-NormalDist().inv_cdf((1 - confidence) / 2), 12)


@lean_kernel
def sort_key(method: int, z: float, up: int, down: int) -> float:
    """The key under `KEYED[method]`."""
    if method == PAIRWISE:
        return median_odds(up, down)
    if method == NET:
        return float(up - down)
    if not up:
        return 0.0
    votes = float(up + down)
    if method == AVERAGE:
        return up / votes
    # Wilson's lower end, as the product of both ends over the upper one. The usual formula subtracts nearly
    # equal numbers, and so loses digits.
    spread = z * math.sqrt(z * z + 4.0 * up * down / votes)
    return 2.0 * up / (2.0 * up + z * z + spread) * (up / votes)


@lean_kernel
def sort_radius(method: int, key: float, up: int, down: int) -> float:
    """Two tallies stand in key order if their keys differ by more than the sum of their radii."""
    return key * reach(up, down) if method == PAIRWISE else 0.0


@lean_kernel
def sort_weight(up: int, down: int) -> int:
    """More votes go first, except that with no upvotes fewer downvotes do."""
    return up + down if up else -down

"""What a tally is sorted by: its method's key, then its weight, both descending.

These values are stored, so every machine must get the same bits: they use + - * / and sqrt alone.
"""

import math
from statistics import NormalDist

from betarank.beta.median import median_odds
from betarank.columns.jit import lean_kernel
from betarank.order.methods import KEYED

PAIRWISE, WILSON, AVERAGE = map(KEYED.index, ("pairwise", "wilson", "average"))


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
    votes = float(up + down)
    if method == WILSON:
        # The product of the interval's ends over the upper end: unlike the usual form, nothing cancels.
        spread = z * math.sqrt(z * z + 4.0 * up * down / votes) if up else 0.0
        return 2.0 * up / (2.0 * up + z * z + spread) * (up / votes) if up else 0.0
    if method == AVERAGE:
        return up / votes if up else 0.0
    return float(up - down)


@lean_kernel
def sort_weight(up: int, down: int) -> int:
    """More votes go first, except that with no upvotes fewer downvotes do."""
    return up + down if up else -down

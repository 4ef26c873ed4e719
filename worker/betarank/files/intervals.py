"""How sure `evaluate`'s scores are, by the jackknife: each thread, or each comment, is left out in turn.

Pairs share comments, so their number says little. Unlike a bootstrap, the jackknife needs no random draws
and only one pass over the counts. Methods are compared by their difference on the same units, as most of
the noise in their scores is common to them.
"""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from betarank.columns.arrays import Floats, Ints
from betarank.files.evaluation import Pairs
from betarank.order.methods import Method

CONFIDENCE = 0.95
# These two count units by their weight, so that one huge thread among many small ones is about one.
# With fewer threads than this, their spread is itself too uncertain, and comments are left out instead.
THREADS_MIN = 20
# With fewer comments than this, nothing can be said.
COMMENTS_MIN = 10


class Estimate(NamedTuple):
    """A share of the pairs, and its interval."""

    value: float
    low: float
    high: float


class Standing(NamedTuple):
    method: Method
    agreed: int
    score: Estimate
    behind: Estimate
    """The highest score less this one."""

    @property
    def is_worse(self) -> bool:
        return self.behind.low > 0


class Jackknife:
    def __init__(self, pairs: Pairs) -> None:
        self._pairs, self.pairs = pairs, int(pairs.scored.sum()) // 2
        self.by_thread = _effective_count(np.bincount(pairs.thread, pairs.scored)) >= THREADS_MIN
        scored = self._by_unit(pairs.scored)
        self._is_used = scored > 0
        self._scored = scored[self._is_used]
        self.units = len(self._scored)
        self._effective_units = _effective_count(self._scored)
        self.has_enough = self._effective_units >= COMMENTS_MIN

    def standings(self, methods: Sequence[Method]) -> list[Standing]:
        """Best first. The intervals of `behind` are widened for the number of rivals, as by Bonferroni."""
        agreed = {method: self._pairs.agreed[method] for method in methods}
        totals = {method: int(counts.sum()) // 2 for method, counts in agreed.items()}
        ranked = sorted(methods, key=lambda method: -totals[method])
        rivals = max(len({counts.tobytes() for counts in agreed.values()}) - 1, 1)
        return [
            Standing(
                method,
                totals[method],
                self._score(agreed[method]),
                self._difference(agreed[ranked[0]] - agreed[method], rivals),
            )
            for method in ranked
        ]

    def _score(self, agreed: Ints) -> Estimate:
        """Wilson's interval, for as many independent pairs as would vary this much."""
        share = self._share(agreed)
        if not self.has_enough:
            return Estimate(share, 0, 1)
        variance, degrees = self._variance(agreed)
        size = min(share * (1 - share) / variance, self.pairs) if variance else self._effective_units
        pull = stdtrit(degrees, (1 + CONFIDENCE) / 2) ** 2 / size
        middle, reach = share + pull / 2, sqrt(pull * share * (1 - share) + pull**2 / 4)
        return Estimate(share, max((middle - reach) / (1 + pull), 0), min((middle + reach) / (1 + pull), 1))

    def _difference(self, gained: Ints, rivals: int) -> Estimate:
        share = self._share(gained)
        if not self.has_enough:
            return Estimate(share, -1, 1)
        variance, degrees = self._variance(gained)
        reach = stdtrit(degrees, 1 - (1 - CONFIDENCE) / 2 / rivals) * sqrt(variance)
        return Estimate(share, max(share - reach, -1), min(share + reach, 1))

    def _share(self, counts: Ints) -> float:
        return int(counts.sum()) // 2 / self.pairs

    def _variance(self, counts: Ints) -> tuple[float, float]:
        """Of the share, with Satterthwaite's degrees of freedom: few, if a few units make most of it."""
        rest = int(counts.sum()) // 2 - self._by_unit(counts)[self._is_used]
        squares = (rest / (self.pairs - self._scored) - self._share(counts)) ** 2
        unevenness = 1 / _effective_count(squares) - 1 / self.units if squares.any() else 0
        degrees = 1 / max(unevenness / 2, 1 / (self._effective_units - 1))
        return float(squares.sum()) * (1 - 1 / self.units), degrees

    def _by_unit(self, counts: Ints) -> Floats:
        """The pairs that go with each unit. A thread has both comments of each."""
        return np.bincount(self._pairs.thread, counts) / 2 if self.by_thread else counts.astype(np.float64)


def _effective_count(weights: Floats | Ints) -> float:
    """Kish's: the number of equal weights that would be as evenly spread."""
    return float(weights.sum() ** 2 / (weights**2).sum())

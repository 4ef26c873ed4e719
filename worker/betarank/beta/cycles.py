"""The search for three tallies that beat each other in a circle."""

from collections.abc import Iterator

import numpy as np

from betarank.beta.median import median_odds
from betarank.beta.tails import exact_chance
from betarank.beta.tally import Tally
from betarank.beta.verdict import UNSURE, exact_verdict, quick_verdict
from betarank.columns.arrays import Ints
from betarank.columns.jit import lean_kernel
from betarank.errors import BadInput

# Votes in a tally. Every pair is compared, so the time grows with the fourth power: minutes beyond this.
SEARCH_VOTES_MAX = 500

Cycle = tuple[Tally, Tally, Tally]
"""Each beats the next, and the last beats the first."""


def find_cycles(max_votes: int) -> list[Cycle]:
    """Every cycle of three tallies of at most `max_votes` votes each, smallest first.

    Each is confirmed with exact fractions. The search does not rely on the measured `reach`.

    >>> find_cycles(81)
    [((4, 0), (71, 10), (24, 3)), ((0, 4), (3, 24), (10, 71))]
    """
    if max_votes not in range(SEARCH_VOTES_MAX + 1):
        raise BadInput(f"the search takes tallies of 0 to {SEARCH_VOTES_MAX} votes, not {max_votes!r}")
    found = sorted({_smallest_first(cycle) for cycle in _liked_cycles(int(max_votes))}, key=_size)
    cycles = [each for cycle in found for each in (cycle, _mirrored(cycle))]
    for cycle in cycles:
        if not all(2 * exact_chance(*a, *b) > 1 for a, b in links(cycle)):
            raise AssertionError(f"exact fractions deny the cycle {cycle}")
    return cycles


def links(cycle: Cycle) -> list[tuple[Tally, Tally]]:
    """The three (winner, loser) pairs."""
    a, b, c = cycle
    return [(a, b), (b, c), (c, a)]


def _liked_cycles(max_votes: int) -> Iterator[Cycle]:
    """The cycles of tallies that have more upvotes than downvotes.

    Such a tally beats any that has not, so no cycle mixes the two kinds. The other cycles mirror these.
    """
    tallies = [(votes - down, down) for votes in range(max_votes + 1) for down in range((votes + 1) // 2)]
    tallies.sort(key=lambda tally: -median_odds(*tally))
    table = np.array(tallies, np.int64)
    # Every cycle has a later tally that beats an earlier one. That is rare, so the search starts from those.
    for place, loser in enumerate(tallies):
        for upset in np.flatnonzero(_verdicts(loser, table[place:]) < 0):
            winner = tallies[place + upset]
            for third in np.flatnonzero((_verdicts(loser, table) > 0) & (_verdicts(winner, table) < 0)):
                yield winner, loser, tallies[third]


def _verdicts(tally: Tally, others: Ints) -> Ints:
    verdicts = np.empty(len(others), np.int64)
    _fill_verdicts(*tally, others, verdicts)
    for row in np.flatnonzero(verdicts == UNSURE):
        verdicts[row] = exact_verdict(*tally, *others[row].tolist())
    return verdicts


@lean_kernel
def _fill_verdicts(up: int, down: int, others: Ints, out: Ints) -> None:
    for row in range(len(out)):
        out[row] = quick_verdict(up, down, others[row, 0], others[row, 1])


def _smallest_first(cycle: Cycle) -> Cycle:
    a, b, c = cycle
    return min((a, b, c), (b, c, a), (c, a, b))


def _mirrored(cycle: Cycle) -> Cycle:
    (u1, d1), (u2, d2), (u3, d3) = cycle
    return (d1, u1), (d3, u3), (d2, u2)


def _size(cycle: Cycle) -> tuple[int, Cycle]:
    return max(map(sum, cycle)), cycle

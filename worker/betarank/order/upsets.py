"""Counting upsets and ties. An upset is a pair in which the tally with the lower key beats the other.

Only near ties need a verdict: tallies whose reaches overlap, and that stand at most NEAR_PLACES_MAX places
apart in key order. So when a tally is added or removed, two kinds of pair must be counted again: its own, and
those with one member on each side of it whose distance crosses that limit.
"""

import numpy as np

from betarank.beta.verdict import bounded_verdict
from betarank.columns.arrays import Records
from betarank.columns.jit import lean_kernel
from betarank.order.forest import NEAR_PLACES_MAX, Forest, Nodes, enqueue
from betarank.order.tallies import next_reaching, wide_reach
from betarank.order.tree import AFTER, BEFORE, Node, Side, neighbour

# These are numpy integers, because numba would compile `count_upsets` once for each plain constant.
COMING, GOING = np.int8(1), np.int8(-1)

_MIDDLE = NEAR_PLACES_MAX
"""The index, in the window of its neighbours, of the tally that is added or removed."""


@lean_kernel
def count_upsets(forest: Forest, node: Node, change: np.int8) -> None:
    """Update the counts for a tally that has just joined its tree, or is about to leave it."""
    tallies, window = forest.tallies, forest.head[0]["window"]
    group = forest.groups[tallies[node]["group"]]
    if change == GOING and not (group["crowded"] or has_upset_or_tie(tallies, node)):
        return
    low, high = _keys_affected(forest, node)
    window[_MIDDLE] = node
    first, last = _fill(tallies, window, BEFORE, low, high), _fill(tallies, window, AFTER, low, high)
    group["crowded"] |= last - first >= NEAR_PLACES_MAX
    altered = False
    for at in range(first, last + 1):
        if at != _MIDDLE:
            altered |= _count_pair(tallies, window[min(at, _MIDDLE)], window[max(at, _MIDDLE)], change)
    for at in range(first, last - NEAR_PLACES_MAX):
        altered |= _count_pair(tallies, window[at], window[at + NEAR_PLACES_MAX + 1], np.int8(-change))
    if altered:
        spanning = tallies[neighbour(tallies, window[first], BEFORE)]["spanning"]
        for at in range(first, last + 1):
            spanning += tallies[window[at]]["net"]
            tallies[window[at]]["spanning"] = spanning
            enqueue(forest, window[at])


@lean_kernel
def near_verdict(tallies: Records, earlier: Node, later: Node) -> int:
    """1, 0 or -1 as the earlier of two tallies in a window beats, ties with or loses to the later."""
    one, other = tallies[earlier], tallies[later]
    if one["key"] - one["radius"] > other["key"] + other["radius"]:
        return 1
    return bounded_verdict(one["up"], one["down"], other["up"], other["down"])


@lean_kernel
def has_upset_or_tie(tallies: Records, node: Node) -> bool:
    return bool(tallies[node]["upsets"] | tallies[node]["ties"])


@lean_kernel
def _keys_affected(forest: Forest, node: Node) -> tuple[float, float]:
    """Bounds on the keys of every near pair that includes this tally or lies on both sides of it.

    Both members of such a pair, and this tally, lie in the `wide_reach` of the member with the larger radius.
    """
    tallies, own = forest.tallies, forest.tallies[node]
    low = high = key = own["key"]
    other, found = forest.groups[own["group"]]["root"][own["pinned"]], 0
    while other:
        other_low, other_high = wide_reach(tallies, other)
        if other_low <= key <= other_high:
            low, high, found = min(low, other_low), max(high, other_high), found + 1
            if found > NEAR_PLACES_MAX:  # Filling the whole window costs less than searching on.
                return -np.inf, np.inf
        other = next_reaching(tallies, other, key)
    return low, high


@lean_kernel
def _fill(tallies: Records, window: Nodes, side: Side, low: float, high: float) -> int:
    """Put one side's neighbours with keys from `low` to `high` in the window. Returns the last index."""
    at, step = _MIDDLE, 1 if side == AFTER else -1
    while abs(at - _MIDDLE) < NEAR_PLACES_MAX:
        other = neighbour(tallies, window[at], side)
        if not (other and low <= tallies[other]["key"] <= high):
            break
        at += step
        window[at] = other
    return at


@lean_kernel
def _count_pair(tallies: Records, earlier: Node, later: Node, change: np.int8) -> bool:
    """If the pair is an upset or a tie, add `change` to its counts and return True."""
    if change == GOING and not (has_upset_or_tie(tallies, earlier) and has_upset_or_tie(tallies, later)):
        return False
    result = near_verdict(tallies, earlier, later)
    upset, tie = change * (result < 0), change * (result == 0)  # A branch here would often be mispredicted.
    for node, net in ((earlier, upset), (later, -upset)):
        tallies[node]["upsets"] += upset
        tallies[node]["ties"] += tie
        tallies[node]["net"] += net
    return result <= 0

"""Counting upsets: pairs in which the tally with the lower key beats the other.

Only tallies whose reaches overlap can upset or tie, so a tally that comes or goes meets those alone.
"""

import numpy as np

from betarank.beta.verdict import UNSURE, quick_verdict
from betarank.columns.arrays import Records
from betarank.columns.jit import lean_kernel
from betarank.order.crossing import ask_exact_verdict
from betarank.order.forest import Forest, enqueue
from betarank.order.keys import PAIRWISE, sort_radius
from betarank.order.tallies import add_net, drop, next_reaching, precedes, set_radius
from betarank.order.tree import AFTER, BEFORE, Node, neighbour

_COMING, _GOING = np.int8(1), np.int8(-1)  # For plain literals numba would compile `_count` twice.


@lean_kernel
def count_queued(forest: Forest) -> None:
    """Drop the queued tallies that have no rows, then compare the new ones with their near ties."""
    head, tallies = forest.head[0], forest.tallies
    head["redealt"] = 0
    for at in range(head["queued"]):
        node = forest.queue[at]
        if not tallies[node]["rows"]:
            if tallies[node]["upsets"] or tallies[node]["ties"]:
                _count(forest, node, _GOING)
            if tallies[node]["in_stretch"]:
                enqueue(forest, neighbour(tallies, node, BEFORE))
                enqueue(forest, neighbour(tallies, node, AFTER))
            drop(forest, node)
    if head["method"] != PAIRWISE:
        return
    for at in range(head["queued"]):
        node = forest.queue[at]
        new = tallies[node]
        # Even tallies all tie, and no upset spans them: leaving them out keeps a crowd of them cheap.
        if new["rows"] and new["radius"] < 0 and new["up"] != new["down"]:
            set_radius(tallies, node, sort_radius(head["method"], new["key"], new["up"], new["down"]))
            _count(forest, node, _COMING)


@lean_kernel
def overlap(tallies: Records, a: Node, b: Node) -> bool:
    one, other = tallies[a], tallies[b]
    return bool(
        (one["key"] - one["radius"] <= other["key"] + other["radius"])
        & (one["key"] + one["radius"] >= other["key"] - other["radius"])
    )


@lean_kernel
def verdict(tallies: Records, a: Node, b: Node) -> int:
    """1, 0 or -1 as tally `a` beats, ties with or loses to `b`."""
    one, other = tallies[a], tallies[b]
    quick = quick_verdict(one["up"], one["down"], other["up"], other["down"])
    return ask_exact_verdict(one["up"], one["down"], other["up"], other["down"]) if quick == UNSURE else quick


@lean_kernel
def _count(forest: Forest, node: Node, change: np.int8) -> None:
    """Add a tally's upsets and ties to the counts of both sides, or take them away."""
    tallies, own = forest.tallies, forest.tallies[node]
    low, high = own["key"] - own["radius"], own["key"] + own["radius"]
    other, net = forest.groups[own["group"]]["root"][own["pinned"]], 0
    while other:
        near = tallies[other]
        if other != node and overlap(tallies, other, node):
            result = verdict(tallies, other, node)
            if result == 0:
                own["ties"] += change
                near["ties"] += change
            elif (result > 0) != precedes(tallies, other, own["key"], own["up"], own["down"]):
                own["upsets"] += change
                near["upsets"] += change
                net += result * int(change)
                near["net"] -= result * int(change)
        other = next_reaching(tallies, other, low, high)
    if net:
        add_net(tallies, node, net)

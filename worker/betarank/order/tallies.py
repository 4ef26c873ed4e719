"""A group's distinct tallies in key order. Each node sums up its subtree, so that searches can skip it."""

import numpy as np

from betarank.columns.arrays import Records
from betarank.columns.jit import lean_kernel
from betarank.order.forest import Forest, enqueue
from betarank.order.keys import sort_key, sort_weight
from betarank.order.tree import AFTER, BEFORE, NONE, Node, Side, attach, detach, heir, outranks_parent, rise


@lean_kernel
def find_or_add(forest: Forest, group: int, pinned: bool, up: int, down: int) -> Node:
    """The node of a shifted tally, by binary search. A new one is queued, to meet its near ties."""
    head, tallies, roots = forest.head[0], forest.tallies, forest.groups[group]["root"]
    key = sort_key(head["method"], head["z"], up, down)
    node, parent, before, side = roots[Side(pinned)], NONE, NONE, BEFORE
    while node:
        if tallies[node]["key"] == key and tallies[node]["up"] == up and tallies[node]["down"] == down:
            return node  # type: ignore[no-any-return]
        side = Side(precedes(tallies, node, key, up, down))
        before = node if side else before
        parent, node = node, tallies[node]["child"][side]

    node = head["free"]
    if node:
        head["free"] = tallies[node]["parent"]
    else:
        node = Node(head["used"])
        head["used"] += 1
    new = tallies[node]  # Its rows, upsets and ties are none, whether it is fresh or was given back.
    new["group"], new["pinned"], new["key"], new["up"], new["down"] = group, pinned, key, up, down
    new["radius"], new["low"], new["high"], new["net_below"] = -np.inf, np.inf, -np.inf, 0
    new["place"] = new["holder"] = node
    new["in_stretch"] = new["joins_next"] = tallies[before]["joins_next"]
    enqueue(forest, node)

    attach(tallies, node, parent, side)
    while outranks_parent(tallies, node):
        _rise(tallies, node)
    if not new["parent"]:
        roots[Side(pinned)] = node
    return node  # type: ignore[no-any-return]


@lean_kernel
def drop(forest: Forest, node: Node) -> None:
    """Give back a tally that has no rows, upsets or ties left."""
    head, tallies, old = forest.head[0], forest.tallies, forest.tallies[node]
    roots = forest.groups[old["group"]]["root"]
    set_radius(tallies, node, -np.inf)
    while heir(tallies, node):
        child = heir(tallies, node)
        _rise(tallies, child)
        if not tallies[child]["parent"]:
            roots[old["pinned"]] = child
    child = detach(tallies, node)
    if not old["parent"]:
        roots[old["pinned"]] = child
    old["parent"], head["free"] = head["free"], node


@lean_kernel
def precedes(tallies: Records, node: Node, key: float, up: int, down: int) -> bool:
    """Does the node stand before this tally in key order?"""
    own = tallies[node]
    if own["key"] != key:
        return bool(own["key"] > key)
    return sort_weight(own["up"], own["down"]) > sort_weight(up, down)


@lean_kernel
def set_radius(tallies: Records, node: Node, radius: float) -> None:
    tallies[node]["radius"] = radius
    while node and _sum_up(tallies, node):
        node = tallies[node]["parent"]


@lean_kernel
def add_net(tallies: Records, node: Node, change: int) -> None:
    tallies[node]["net"] += change
    while node:
        tallies[node]["net_below"] += change
        node = tallies[node]["parent"]


@lean_kernel
def upsets_past(tallies: Records, node: Node) -> int:
    """How many upsets span the gap after this tally: the sum of `net` up to it."""
    total, counts = 0, True
    while node:
        if counts:
            total += tallies[node]["net"] + tallies[tallies[node]["child"][BEFORE]]["net_below"]
        parent = tallies[node]["parent"]
        counts, node = tallies[parent]["child"][AFTER] == node, parent
    return total


@lean_kernel
def next_reaching(tallies: Records, node: Node, low: float, high: float) -> Node:
    """The next node, parents first, whose subtree reaches a key from `low` to `high`; or NONE.

    It sums `net` anew over each subtree that it leaves, so the caller may change that of a node it visits.
    """
    for side in (BEFORE, AFTER):
        child = tallies[node]["child"][side]
        if (tallies[child]["low"] <= high) & (tallies[child]["high"] >= low):
            return child  # type: ignore[no-any-return]
    while node:
        _sum_net(tallies, node)
        parent = tallies[node]["parent"]
        child = tallies[parent]["child"][AFTER]
        if (child != node) & (tallies[child]["low"] <= high) & (tallies[child]["high"] >= low):
            return child  # type: ignore[no-any-return]
        node = parent
    return NONE


@lean_kernel
def _rise(tallies: Records, node: Node) -> None:
    _sum_up(tallies, rise(tallies, node))
    _sum_up(tallies, node)


@lean_kernel
def _sum_up(tallies: Records, node: Node) -> bool:
    """Recompute a node's summary from its children's, and say whether its reach changed."""
    own = tallies[node]
    before, after = tallies[own["child"][BEFORE]], tallies[own["child"][AFTER]]
    low = min(own["key"] - own["radius"], min(before["low"], after["low"]))
    high = max(own["key"] + own["radius"], max(before["high"], after["high"]))
    changed = (low != own["low"]) | (high != own["high"])
    own["low"], own["high"] = low, high
    _sum_net(tallies, node)
    return bool(changed)


@lean_kernel
def _sum_net(tallies: Records, node: Node) -> None:
    own = tallies[node]
    before, after = tallies[own["child"][BEFORE]], tallies[own["child"][AFTER]]
    own["net_below"] = own["net"] + before["net_below"] + after["net_below"]

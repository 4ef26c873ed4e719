"""The tree of a group's distinct tallies, in key order.

It is also an interval tree: each node records the range of keys that its subtree reaches, so that the search
for a tally's near ties can skip most subtrees.
"""

import numpy as np

from betarank.columns.arrays import Records
from betarank.columns.jit import lean_kernel
from betarank.order import tree
from betarank.order.forest import Forest, enqueue
from betarank.order.keys import sort_key, sort_weight
from betarank.order.tree import AFTER, BEFORE, NONE, Node, Side


@lean_kernel
def find_or_add(forest: Forest, group: int, pinned: bool, up: int, down: int) -> Node:
    """The node of a tally, which is added if it is new. `up` and `down` include the prior.

    A new node has no rows, and its upsets and ties have not been counted yet.
    """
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
    new = tallies[node]  # Even a record that is used again has no rows, upsets or ties: see `drop`.
    new["group"], new["pinned"], new["key"], new["up"], new["down"] = group, pinned, key, up, down
    new["radius"], new["low"], new["high"] = -np.inf, np.inf, -np.inf
    new["place"] = new["holder"] = node
    new["in_stretch"] = new["joins_next"] = tallies[before]["joins_next"]
    new["spanning"] = tallies[before]["spanning"]
    if new["in_stretch"]:
        enqueue(forest, node)

    tree.attach(tallies, node, parent, side)
    while tree.outranks_parent(tallies, node):
        _rise(tallies, node)
    if not new["parent"]:
        roots[Side(pinned)] = node
    return node  # type: ignore[no-any-return]


@lean_kernel
def drop(forest: Forest, node: Node) -> None:
    """Remove a tally that has no rows, upsets or ties left, and put its record on the free list."""
    head, tallies, old = forest.head[0], forest.tallies, forest.tallies[node]
    roots = forest.groups[old["group"]]["root"]
    if old["in_stretch"]:
        enqueue(forest, tree.neighbour(tallies, node, BEFORE))
        enqueue(forest, tree.neighbour(tallies, node, AFTER))
    if tallies[old["holder"]]["place"] == node:  # A new tally may get this number before the next deal.
        tallies[old["holder"]]["place"] = NONE
    set_radius(tallies, node, -np.inf)
    while tree.heir(tallies, node):
        child = tree.heir(tallies, node)
        _rise(tallies, child)
        if not tallies[child]["parent"]:
            roots[old["pinned"]] = child
    child = tree.detach(tallies, node)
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
def wide_reach(tallies: Records, node: Node) -> tuple[float, float]:
    """A range that holds the key of each near tie of this tally whose radius is at most its own."""
    own = tallies[node]
    return own["key"] - 2.0 * own["radius"], own["key"] + 2.0 * own["radius"]


@lean_kernel
def next_reaching(tallies: Records, node: Node, key: float) -> Node:
    """The next node in pre-order in whose subtree a `wide_reach` may hold the key, or NONE."""
    for side in (BEFORE, AFTER):
        child = tallies[node]["child"][side]
        if (tallies[child]["low"] <= key) & (tallies[child]["high"] >= key):
            return child  # type: ignore[no-any-return]
    while node:
        parent = tallies[node]["parent"]
        child = tallies[parent]["child"][AFTER]
        if (child != node) & (tallies[child]["low"] <= key) & (tallies[child]["high"] >= key):
            return child  # type: ignore[no-any-return]
        node = parent
    return NONE


@lean_kernel
def _rise(tallies: Records, node: Node) -> None:
    _sum_up(tallies, tree.rise(tallies, node))
    _sum_up(tallies, node)


@lean_kernel
def _sum_up(tallies: Records, node: Node) -> bool:
    """Recompute a node's `low` and `high` from its children's, and return whether they changed."""
    own = tallies[node]
    before, after = tallies[own["child"][BEFORE]], tallies[own["child"][AFTER]]
    low, high = wide_reach(tallies, node)
    low, high = min(low, min(before["low"], after["low"])), max(high, max(before["high"], after["high"]))
    changed = (low != own["low"]) | (high != own["high"])
    own["low"], own["high"] = low, high
    return bool(changed)

"""Binary search trees whose nodes are records in one array, kept balanced by random priorities (treaps).

These functions never compare nodes. The caller searches for a node's place, and stores each tree's root.
"""

import numpy as np

from betarank.columns.arrays import Records
from betarank.columns.jit import lean_kernel

# Node numbers and sides always have these types, since numba compiles a kernel again for each other type.
Node = np.uint32
Side = np.uint8

NONE = Node(0)
"""No node. Record 0 is never part of a tree."""

BEFORE, AFTER = Side(0), Side(1)

LINKS = [("child", Node, (2,)), ("parent", Node), ("priority", np.float32)]
"""The fields that make a record a node."""


@lean_kernel
def attach(nodes: Records, node: Node, parent: Node, side: Side) -> None:
    """Add a leaf where a search ended. The caller then calls `rise` for as long as it `outranks_parent`."""
    leaf = nodes[node]
    leaf["child"][BEFORE] = leaf["child"][AFTER] = NONE
    leaf["parent"], leaf["priority"] = parent, np.random.random()
    if parent:
        nodes[parent]["child"][side] = node


@lean_kernel
def outranks_parent(nodes: Records, node: Node) -> bool:
    parent = nodes[node]["parent"]
    return bool(parent and nodes[node]["priority"] > nodes[parent]["priority"])


@lean_kernel
def rise(nodes: Records, node: Node) -> Node:
    """Rotate a node above its parent, and return that parent. The order of the nodes does not change."""
    parent = nodes[node]["parent"]
    side = Side(nodes[parent]["child"][AFTER] == node)
    inner = nodes[node]["child"][side ^ AFTER]
    _replace(nodes, parent, node)
    nodes[parent]["child"][side], nodes[inner]["parent"] = inner, parent
    nodes[node]["child"][side ^ AFTER], nodes[parent]["parent"] = parent, node
    return parent  # type: ignore[no-any-return]


@lean_kernel
def heir(nodes: Records, node: Node) -> Node:
    """The child that must `rise` before this node can be detached, or NONE once it can."""
    before, after = nodes[node]["child"][BEFORE], nodes[node]["child"][AFTER]
    if not (before and after):
        return NONE
    return before if nodes[before]["priority"] > nodes[after]["priority"] else after  # type: ignore[no-any-return]


@lean_kernel
def detach(nodes: Records, node: Node) -> Node:
    """Take out a node that has no `heir`, and return what took its place."""
    only = Node(nodes[node]["child"][BEFORE] | nodes[node]["child"][AFTER])
    _replace(nodes, node, only)
    return only


@lean_kernel
def end(nodes: Records, root: Node, side: Side) -> Node:
    """The first or last node under a root; NONE under NONE."""
    while nodes[root]["child"][side]:
        root = nodes[root]["child"][side]
    return root


@lean_kernel
def neighbour(nodes: Records, node: Node, side: Side) -> Node:
    """The node just before or after this one, or NONE."""
    if nodes[node]["child"][side]:
        return end(nodes, nodes[node]["child"][side], Side(side ^ AFTER))
    while nodes[nodes[node]["parent"]]["child"][side] == node:
        node = nodes[node]["parent"]
    return nodes[node]["parent"]  # type: ignore[no-any-return]


@lean_kernel
def _replace(nodes: Records, old: Node, new: Node) -> None:
    parent = nodes[old]["parent"]
    nodes[new]["parent"] = parent
    if parent:
        nodes[parent]["child"][Side(nodes[parent]["child"][AFTER] == old)] = new

"""The published order of a block in which exact ties and upsets meet.

stretches.py found the block by counting ties as wins. Without those wins it may fall into several blocks, the
strongly connected components of "beats". A vertex is a member's index in key order, so a lower vertex has a
better key.

A vertex beats all that come more than NEAR_PLACES_MAX after it. Only the first NEAR_PLACES_MAX + 1 of those
need an edge, as paths lead from them to the rest. So the number of edges, and the time, is linear.

scipy can find strong components too, but a kernel can't call it, and the graph would have to be built first.
"""

import numpy as np
from numpy.typing import NDArray

from betarank.columns.arrays import Ints, Records
from betarank.columns.jit import kernel, lean_kernel
from betarank.order.forest import NEAR_PLACES_MAX
from betarank.order.tree import Node
from betarank.order.upsets import has_upset_or_tie, near_verdict

Verdicts = NDArray[np.int8]
"""Row v has the verdicts of vertex v against v + 1, v + 2 and so on. It beats the vertices after those."""

_NONE = -1


@kernel
def order_with_ties(tallies: Records, run: Ints, members: Ints) -> None:
    """Sort a block's members, which are ascending indices into a run of tallies, into the published order."""
    count = len(members)
    verdicts = np.ones((count, min(count, NEAR_PLACES_MAX)), np.int8)
    for v in range(count):
        for w in range(v + 1, count):
            if members[w] - members[v] > NEAR_PLACES_MAX:
                break
            earlier, later = Node(run[members[v]]), Node(run[members[w]])
            if has_upset_or_tie(tallies, earlier) and has_upset_or_tie(tallies, later):
                verdicts[v, w - v - 1] = near_verdict(tallies, earlier, later)
    order = published_order(verdicts)
    for at in range(count):
        order[at] = members[order[at]]
    for at in range(count):
        members[at] = order[at]


@kernel
def published_order(verdicts: Verdicts) -> Ints:
    """The vertices, block by block: a topological sort of the blocks.

    Of the blocks that no remaining block beats, the one with the lowest vertex comes next.
    """
    count = len(verdicts)
    block, order = _blocks(verdicts), np.empty(count, np.int64)
    above, first, following = np.zeros(count, np.int64), np.full(count, _NONE), np.empty(count, np.int64)
    for v in range(count - 1, -1, -1):
        following[v], first[block[v]] = first[block[v]], v  # Each block's members, as a linked list.
        _count_edges(verdicts, block, v, above, np.int64(1))
    best_left = placed = 0
    while placed < count:
        while first[block[best_left]] == _NONE:
            best_left += 1
        v = best_left  # The search is short, since this vertex beats all but the next few.
        while first[block[v]] == _NONE or above[block[v]]:
            v += 1
        first[block[v]] = _NONE
        while v != _NONE:
            _count_edges(verdicts, block, v, above, np.int64(-1))
            order[placed], placed, v = v, placed + 1, following[v]
    return order


@kernel
def _blocks(verdicts: Verdicts) -> Ints:
    """For each vertex, one vertex of its strongly connected component: Tarjan's search, as a loop."""
    count = len(verdicts)
    block, low = np.full(count, _NONE), np.full(count, _NONE)
    place, caller, resume, stack = np.empty((4, count), np.int64)
    height = 0
    for root in range(count):
        v, caller[root] = root if low[root] == _NONE else _NONE, _NONE
        while v != _NONE:
            w, stop = _opponents(verdicts, v)
            if low[v] == _NONE:
                low[v] = place[v] = height
                stack[height], height = v, height + 1
            else:
                w = resume[v]
            while w < stop:
                if block[w] == _NONE and _beats(verdicts, v, w):
                    if low[w] == _NONE:
                        break
                    low[v] = min(low[v], low[w])
                w += 1
            if w < stop:  # Search from `w`, and then look at it again.
                resume[v], caller[w], v = w, v, w
                continue
            while low[v] == place[v] < height:
                height -= 1
                block[stack[height]] = v
            v = caller[v]
    return block


@lean_kernel
def _count_edges(verdicts: Verdicts, block: Ints, v: int, above: Ints, change: np.int64) -> None:
    """Add a vertex's wins over other blocks to those blocks' counts, or take them away."""
    start, stop = _opponents(verdicts, v)
    for w in range(start, stop):
        if block[w] != block[v] and _beats(verdicts, v, w):
            above[block[w]] += change


@lean_kernel
def _opponents(verdicts: Verdicts, v: int) -> tuple[int, int]:
    """The range of vertices to which this one may have an edge."""
    count, width = verdicts.shape
    return max(v - width, 0), min(v + 2 * width + 2, count)


@lean_kernel
def _beats(verdicts: Verdicts, v: int, w: int) -> bool:
    if w <= v:
        return bool(w < v and verdicts[w, v - w - 1] < 0)
    return bool(w - v > verdicts.shape[1] or verdicts[v, w - v - 1] > 0)

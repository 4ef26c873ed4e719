"""The published order of a stretch in which exact ties and upsets meet. This is rare, so it is plain Python."""

import heapq

import numpy as np

from betarank.columns.arrays import Ints, Records
from betarank.columns.jit import lean_kernel
from betarank.order.stretches import block_starts
from betarank.order.tree import Node
from betarank.order.upsets import overlap, verdict


def order_with_ties(tallies: Records, run: Ints, losses: Ints) -> Ints:
    """The published order of a run, as indices into it. Only tallies that have a tie are compared again."""
    has_tie = tallies["ties"][run] > 0
    tied, others = np.flatnonzero(has_tie), np.flatnonzero(~has_tie)
    results = np.zeros((len(tied), len(run)), np.int8)
    _compare_all(tallies, run[tied], run, results)

    # The others are a tournament, and so a chain of blocks. Each is one vertex, named by its best member.
    starts = block_starts(losses[others] - (results[:, others] > 0).sum(axis=0))
    _, best, block = np.unique(starts, return_index=True, return_inverse=True)
    chain, vertex = others[best], np.arange(len(run))
    vertex[others] = chain[block]
    (winner, beaten), (loser, beating) = np.nonzero(results > 0), np.nonzero(results < 0)
    above = np.concatenate([chain[:-1], tied[winner], vertex[beating]])
    below = np.concatenate([chain[1:], vertex[beaten], tied[loser]])

    leader = _leaders(len(run), above, below)
    turn = _turns(len(run), leader[above], leader[below])
    return np.argsort(turn[leader[vertex]], kind="stable")


def _leaders(count: int, above: Ints, below: Ints) -> Ints:
    """For each vertex, the lowest one of its strongly connected component."""
    from scipy.sparse import csgraph, csr_array  # Slow to load, and most processes never come here.

    graph = csr_array((np.ones(len(above)), (above, below)), (count, count))
    _, component = csgraph.connected_components(graph, connection="strong")
    return np.unique(component, return_index=True)[1][component]  # type: ignore[no-any-return]


def _turns(count: int, above: Ints, below: Ints) -> Ints:
    """Each vertex's position when the lowest one with none left above it always comes next."""
    followers: list[list[int]] = [[] for _ in range(count)]
    waiting = [0] * count
    for first, second in set(zip(above.tolist(), below.tolist(), strict=True)):
        if first != second:
            followers[first].append(second)
            waiting[second] += 1
    free, order = [vertex for vertex in range(count) if not waiting[vertex]], []
    while free:
        order.append(heapq.heappop(free))
        for follower in followers[order[-1]]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(free, follower)
    return np.argsort(order)


@lean_kernel
def _compare_all(tallies: Records, some: Ints, run: Ints, results: Records) -> None:
    for i in range(len(some)):
        for j in range(len(run)):
            one, other = tallies[some[i]], tallies[run[j]]
            if overlap(tallies, Node(some[i]), Node(run[j])):
                results[i, j] = verdict(tallies, Node(some[i]), Node(run[j]))
            else:
                results[i, j] = 1 if one["key"] > other["key"] else -1

"""The published order of a stretch in which exact ties and upsets meet. Rare, so in plain Python.

A vertex is an index into the stretch, so the lower is the better. A set of vertices is an int's bits.
"""

import heapq
from collections import defaultdict
from itertools import pairwise

import numpy as np

from betarank.columns.arrays import Flags, Ints, Records
from betarank.columns.jit import lean_kernel
from betarank.order.stretches import block_starts
from betarank.order.tree import Node
from betarank.order.upsets import overlap, verdict

Graph = dict[int, int]


def order_with_ties(tallies: Records, run: Ints, losses: Ints) -> Ints:
    """The published order of a run, as indices into it. Only tallies that have a tie are compared again."""
    has_tie = tallies["ties"][run] > 0
    tied, others = np.flatnonzero(has_tie), np.flatnonzero(~has_tie)

    def verdicts(one: int, opponents: Ints) -> Ints:
        results = np.empty(len(opponents), np.int64)
        _write_verdicts(tallies, run, one, opponents, results)
        return results

    # Among themselves the others are a tournament, and so a chain of blocks. A tied tally has a verdict with
    # each of them, but only its first win and its last loss along the chain matter.
    wins = [verdicts(one, others) > 0 for one in tied.tolist()]
    link = block_starts(losses[others] - sum(wins))
    first_wins = [link[won].min(initial=len(run)) for won in wins]
    last_losses = [link[~won].max(initial=-1) for won in wins]

    # Cut there, the chain falls into a few pieces. The best member of each stands for it.
    cuts = np.sort([*first_wins, *np.add(last_losses, 1)])
    _, best, piece = np.unique(np.searchsorted(cuts, link, "right"), return_index=True, return_inverse=True)
    vertex, along = np.arange(len(run)), np.zeros(len(run), np.int64)
    vertex[others], along[others] = others[best][piece], link
    chain = others[best].tolist()

    below, above = dict.fromkeys(chain, 0), dict.fromkeys(chain, 0)
    edges, results = list(pairwise(chain)), np.zeros(len(run), np.int64)
    for one, won in zip(tied.tolist(), wins, strict=True):
        results[tied] = verdicts(one, tied)
        below[one], above[one] = _bits(results > 0), _bits(results < 0)
        edges += [(one, chain[piece[won].min()])] if won.any() else []
        edges += [] if won.all() else [(chain[piece[~won].max()], one)]
    for winner, loser in edges:
        below[winner] |= 1 << loser
        above[loser] |= 1 << winner

    turn, alone = np.empty(len(run), np.int64), np.empty(len(run), bool)
    for at, block in enumerate(_in_turn(_blocks(below, above), above)):
        turn[block], alone[block] = at, len(block) == 1
    return np.lexsort((along * alone[vertex], turn[vertex]))  # A piece on no cycle keeps its blocks apart.


def _blocks(below: Graph, above: Graph) -> list[list[int]]:
    """The strongly connected components, by Kosaraju's two searches."""
    finished = [vertex for tree in _search(below, list(below)) for vertex in tree]
    return _search(above, finished[::-1])


def _search(graph: Graph, roots: list[int]) -> list[list[int]]:
    """The vertices that each root reaches first, in the order that a depth-first search leaves them."""
    unseen, trees = sum(1 << root for root in roots), []
    for root in roots:
        path: list[int] = []
        tree = []
        ahead = unseen & 1 << root
        while ahead or path:
            if ahead:
                path.append(ahead.bit_length() - 1)
                unseen ^= 1 << path[-1]
            else:
                tree.append(path.pop())
            ahead = graph[path[-1]] & unseen if path else 0
        if tree:
            trees.append(tree)
    return trees


def _in_turn(blocks: list[list[int]], above: Graph) -> list[list[int]]:
    """Of the blocks with none left above them, the one with the best member always comes next."""
    left, order = sum(1 << vertex for vertex in above), []
    hopeful = sorted((min(block), block) for block in blocks)
    waiting_for: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
    while hopeful:
        best, block = heapq.heappop(hopeful)
        members = blockers = 0
        for vertex in block:
            members, blockers = members | 1 << vertex, blockers | above[vertex]
        if blockers := blockers & left & ~members:
            waiting_for[blockers.bit_length() - 1].append((best, block))
            continue
        order.append(block)
        left ^= members
        for vertex in block:
            for waiting in waiting_for.pop(vertex, ()):
                heapq.heappush(hopeful, waiting)
    return order


def _bits(flags: Flags) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


@lean_kernel
def _write_verdicts(tallies: Records, run: Ints, one: int, opponents: Ints, out: Ints) -> None:
    for at in range(len(opponents)):
        a, b = Node(run[one]), Node(run[opponents[at]])
        out[at] = verdict(tallies, a, b) if overlap(tallies, a, b) else np.sign(opponents[at] - one)

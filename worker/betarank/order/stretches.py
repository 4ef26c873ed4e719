"""Turning key order into the published order, where upsets make them differ.

A stretch is a run of neighbours in key order in which some upset spans every gap. Outside stretches the two
orders are the same. To *deal* a stretch is to share out its places again among its own tallies.

For that, each tie first counts as a win for the earlier tally. Every pair then has a winner, as in a
tournament, so the number of each tally's losses is enough to find the blocks (the sets of tallies that share
a cycle) and their order. Only a block with a tie inside needs more work, which ties.py does.
"""

import numpy as np

from betarank.columns.arrays import Ints, Records
from betarank.columns.jit import kernel, lean_kernel
from betarank.order.forest import Forest
from betarank.order.ties import order_with_ties
from betarank.order.tree import AFTER, BEFORE, Node, neighbour


@lean_kernel
def _any_stretch_due(forest: Forest) -> bool:
    """Pop tallies off the queue until the last one is or was in a stretch. Returns False once it is empty."""
    head = forest.head[0]
    while head["queued"]:
        own = forest.tallies[forest.queue[head["queued"] - 1]]
        if own["queued"] and own["rows"] and (own["in_stretch"] or own["spanning"]):
            return True
        own["queued"] = False
        head["queued"] -= 1
    return False


@kernel
def deal_queued(forest: Forest) -> None:
    """Restore the published order after rows have moved, and list the tallies that were dealt new places."""
    forest.head[0]["redealt"] = 0
    while _any_stretch_due(forest):
        node, length = _run_around(forest.tallies, forest.queue[forest.head[0]["queued"] - 1])
        run, losses, order = np.empty((3, length), np.int64)
        for at in range(length):
            run[at], losses[at] = node, at + forest.tallies[node]["net"]
            node = neighbour(forest.tallies, node, AFTER)
        block, (filled, tied) = block_starts(losses), np.zeros((2, length), np.int64)
        for at in range(length):
            start = block[at]
            order[start + filled[start]] = at
            filled[start] += 1
            tied[start] += forest.tallies[run[at]]["ties"] > 0
        for start in range(length):
            if tied[start] > 1:
                order_with_ties(forest.tallies, run, order[start : start + filled[start]])
        _deal(forest, run, order)


@kernel
def block_starts(losses: Ints) -> Ints:
    """For each player of a tournament, how many stand in the blocks above its own.

    The k players with the fewest losses play k (k - 1) / 2 games among themselves. If their losses add up to
    just that, they beat all the others, and so a block ends after them (Landau's theorem).

    >>> block_starts(np.array([2, 0, 2, 4, 2])).tolist()
    [1, 0, 1, 4, 1]
    """
    players, start_by_losses = np.zeros(len(losses), np.int64), np.empty(len(losses), np.int64)
    for lost in losses:
        players[lost] += 1
    start = seen = total = 0
    for lost in range(len(losses)):
        start_by_losses[lost] = start
        seen, total = seen + players[lost], total + lost * players[lost]
        if 2 * total == seen * (seen - 1):
            start = seen
    for at in range(len(losses)):
        players[at] = start_by_losses[losses[at]]
    return players


@lean_kernel
def _deal(forest: Forest, run: Ints, order: Ints) -> None:
    """Give the place of `run[i]` to `run[order[i]]`, and note which of the run now lie in stretches."""
    head, tallies = forest.head[0], forest.tallies
    for at in range(len(run)):
        place, holder = tallies[run[at]], run[order[at]]
        place["in_stretch"] = place["spanning"] > 0 or place["net"] < 0
        place["joins_next"], place["queued"], place["holder"] = place["spanning"] > 0, False, holder
        if tallies[holder]["place"] != run[at]:
            tallies[holder]["place"] = run[at]
            forest.redealt[head["redealt"]] = holder
            head["redealt"] += 1


@lean_kernel
def _run_around(tallies: Records, node: Node) -> tuple[Node, int]:
    """The start and length of the shortest run around a tally that cuts through no old or new stretch."""
    first, last, length = node, node, 1
    while True:
        other = neighbour(tallies, first, BEFORE)
        if not (tallies[other]["spanning"] or tallies[other]["joins_next"]):
            break
        first, length = other, length + 1
    while True:
        other = neighbour(tallies, last, AFTER)
        if not (other and (tallies[last]["spanning"] or tallies[last]["joins_next"])):
            return first, length
        last, length = other, length + 1

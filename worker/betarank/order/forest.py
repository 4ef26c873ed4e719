"""The records in which the order is kept. A forest is all the trees of all groups.

A group has two trees of distinct tallies in key order, one for pinned comments and one for the rest.
Each tally has a tree of the rows that hold it, oldest first and then in id order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betarank.beta.tally import Tally, prior_votes
from betarank.columns.arrays import Records, with_room
from betarank.columns.jit import lean_kernel
from betarank.order.keys import wilson_z
from betarank.order.methods import KEYED, Method
from betarank.order.tree import LINKS, NONE, Node

Nodes = NDArray[Node]

# Places in key order. Of two distinct tallies that stand further apart, the earlier counts as the winner.
# Without a limit, made-up tallies that all nearly tie would take quadratic time. Upsets among 15,000 real
# tallies span 11 places at most. Stored orders depend on it.
NEAR_PLACES_MAX = 100

ROW = np.dtype(
    [
        *LINKS,
        ("tally", Node),  # NONE while the row is in no group.
        ("stale", np.bool_),  # The update under way will change its tally, its pin or its group.
        ("created", np.int64),
    ],
    align=True,
)

TALLY = np.dtype(
    [
        *LINKS,
        ("key", np.float64),
        ("low", np.float64),  # The least and greatest key in the `wide_reach` of any tally in this subtree.
        ("high", np.float64),
        ("radius", np.float32),  # Its reach, in units of the key. Minus infinity if it never needs a verdict.
        ("spanning", np.int32),  # Upsets that span the gap after it: the sum of `net` up to here.
        ("net", np.int32),  # Later tallies that beat it, less earlier ones that it beats.
        ("upsets", np.int32),  # The upsets that it is part of, won or lost.
        ("up", np.int64),  # With the prior's votes added.
        ("down", np.int64),
        ("ties", np.int32),
        ("rows", Node),  # The root of the tree of its rows.
        ("group", np.uint32),
        ("place", Node),  # It is published where that tally stands in key order, with that tally's key.
        ("holder", Node),  # The reverse: the tally that is published where this one stands in key order.
        ("pinned", np.uint8),
        ("in_stretch", np.bool_),
        ("joins_next", np.bool_),  # The next tally is in the same stretch.
        ("queued", np.bool_),
    ],
    align=True,
)

GROUP = np.dtype(
    [
        ("root", Node, (2,)),  # Indexed by `pinned`.
        ("size", np.int32),
        ("touched", np.bool_),  # The update under way has listed it already.
        ("crowded", np.bool_),  # NEAR_PLACES_MAX may have hidden an upset or a tie. It is never cleared.
    ],
    align=True,
)

HEAD = np.dtype(
    [
        ("method", np.int64),
        ("z", np.float64),
        ("prior_up", np.int64),
        ("prior_down", np.int64),
        ("used", np.int64),  # Records of `tallies` handed out so far.
        ("free", Node),  # The first unused one of those. They are linked through `parent`.
        ("queued", np.int64),  # The lengths of `queue` and `redealt`.
        ("redealt", np.int64),
        ("window", Node, (2 * NEAR_PLACES_MAX + 1,)),  # Scratch space for a tally and its neighbours.
    ],
    align=True,
)

RULE = ["method", "z", "prior_up", "prior_down"]
"""The fields of HEAD that say how to rank."""


class Forest(NamedTuple):
    head: Records  # One record.
    groups: Records
    rows: Records  # Row r is node r + 1.
    tallies: Records
    queue: Nodes  # Tallies whose stretch must be dealt again.
    redealt: Nodes  # Tallies whose place changed in the last update.

    @staticmethod
    def empty(method: Method) -> "Forest":
        rule = KEYED.index(method.name), wilson_z(method.confidence), *prior_votes(method.prior)
        tallies = np.zeros(1, TALLY)
        tallies["low"], tallies["high"] = np.inf, -np.inf  # No search then descends into NONE.
        head = np.array([(*rule, 1, NONE, 0, 0, NONE)], HEAD)
        return Forest(
            head, np.zeros(1, GROUP), np.zeros(1, ROW), tallies, np.zeros(1, Node), np.zeros(1, Node)
        )

    def with_room(self, groups: int, rows: int, new_tallies: int) -> "Forest":
        tallies = int(self.head["used"][0]) + new_tallies
        lengths = 1, groups, rows + 1, tallies, tallies, tallies
        return Forest(*map(with_room, self, lengths))

    def tally_of(self, row: int) -> Tally:
        """A listed row's tally, without the prior."""
        head, tally = self.head[0], self.tallies[self.rows[row + 1]["tally"]]
        return int(tally["up"] - head["prior_up"]), int(tally["down"] - head["prior_down"])


@lean_kernel
def enqueue(forest: Forest, tally: Node) -> None:
    """Note that the stretch around this tally must be dealt again."""
    head = forest.head[0]
    if tally and not forest.tallies[tally]["queued"]:
        forest.tallies[tally]["queued"] = True
        forest.queue[head["queued"]] = tally
        head["queued"] += 1

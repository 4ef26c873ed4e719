"""How much would change if one method took the place of another."""

from typing import NamedTuple

import numpy as np

from betarank.files.rankings import Ranked
from betarank.state.listing import Listing


class Moves(NamedTuple):
    """A comment with no sibling can't move, so neither it nor its group is counted."""

    threads: int
    new_first_comments: int
    reply_groups: int
    new_first_replies: int
    comments: int
    moved: int
    median_move: int
    p90_move: int
    largest_move: int
    """These three are in places, up or down, among the comments that move."""


def moves(listing: Listing, chosen: Ranked, against: Ranked) -> Moves:
    group = listing.places.group
    has_sibling = np.bincount(group)[group] > 1
    first, is_reply = has_sibling & (chosen.position == 1), listing.parent.size > 0
    distance = np.abs(chosen.position - against.position)
    moved = distance > 0
    counted = first & ~is_reply, first & ~is_reply & moved, first & is_reply, first & is_reply & moved
    distances = np.quantile(distance[moved] if moved.any() else [0], [0.5, 0.9, 1], method="inverted_cdf")
    return Moves(*(int(flags.sum()) for flags in (*counted, has_sibling, moved)), *distances.tolist())

"""A file's events through the worker's engine, and its rankings as the view would list them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.interpreter import unless_slow
from betarank.files.keys import pair_keys
from betarank.files.lines import Chunk
from betarank.order.arrange import arrange
from betarank.order.methods import Method
from betarank.state.listing import Listing
from betarank.state.partition import PartitionState

# Rows turned into Python objects at a time.
_BLOCK_ROWS = 50_000


def replay(chunks: Iterable[Chunk], warn: Callable[[str], None] = lambda _: None) -> Listing:
    """Every visible comment after these events. Groups are numbered in order of thread, then parent."""
    state = PartitionState.unranked()
    late = first_late = 0
    for batch, line in chunks:
        if rejects := state.apply(batch):
            late, first_late = late + len(rejects), first_late or line[rejects[0].index]
    if late:
        warn(f"votes on closed threads don't count: {late:,} in all, the first on line {first_late}")
    listing = state.listing()
    _, member, group = np.unique(listing.places.group, return_index=True, return_inverse=True)
    names = pair_keys(listing.thread.take(member), listing.parent.take(member))
    by_name = np.array(sorted(range(len(names)), key=names.__getitem__), np.int64)
    return listing._replace(places=listing.places._replace(group=np.argsort(by_name)[group]))


def in_order(listing: Listing, method: Method) -> Ints:
    """The listing's rows, by group and then best first."""
    return arrange(method, listing.comment, listing.places)


class Ranked(NamedTuple):
    """A listing under one method."""

    method: Method
    order: Ints
    """The listing's rows, by group and then best first."""
    position: Ints
    """Of each row of the listing in its group, from 1."""


def ranked(listing: Listing, method: Method) -> Ranked:
    order = unless_slow(lambda: in_order(listing, method))  # Even a few near ties can take many steps.
    group, position = listing.places.group[order], np.empty_like(order)
    position[order] = np.arange(len(order)) - np.searchsorted(group, group) + 1
    return Ranked(method, order, position)


def blocks(
    listing: Listing, chosen: Ranked, against: Ranked | None = None, limit: int | None = None
) -> Iterator[dict[str, list[Any]]]:
    """The view's columns. `against` adds where each comment would stand, and which in its place."""
    shown = np.flatnonzero(chosen.position[chosen.order] <= (limit or len(chosen.order)))
    for start in range(0, max(len(shown), 1), _BLOCK_ROWS):
        at = shown[start : start + _BLOCK_ROWS]
        rows = chosen.order[at]
        block: dict[str, list[Any]] = {
            "thread": listing.thread.take(rows).strings(),
            "parent": [parent or None for parent in listing.parent.take(rows).strings()],
            "position": chosen.position[rows].tolist(),
            "comment": listing.comment.take(rows).strings(),
            "up": listing.places.up[rows].tolist(),
            "down": listing.places.down[rows].tolist(),
        }
        if against:
            name = against.method.name.replace("-", "_")
            block[f"{name}_position"] = against.position[rows].tolist()
            block["move"] = (against.position[rows] - chosen.position[rows]).tolist()
            block[f"{name}_comment"] = listing.comment.take(against.order[at]).strings()
        yield block

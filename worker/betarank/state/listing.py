"""Reading comments and their tallies straight from the hot set."""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Ints
from betarank.columns.texts import Texts
from betarank.events.batch import Word
from betarank.state.hot import HotSet


class Listing(NamedTuple):
    """Comments, in no order."""

    thread: Texts
    parent: Texts
    """Empty at the top level."""
    comment: Texts
    group: Ints
    up: Ints
    down: Ints
    pinned: Flags


def list_comments(hot: HotSet) -> Listing:
    """The visible comments in the hot set."""
    count = hot.comment_ids.rows
    alive = hot.threads["status"][hot.comment_ids.scope[:count]] != Word.DELETED
    rows = np.flatnonzero(alive & (hot.comments["status"][:count] == Word.VISIBLE))
    group = hot.comments["group"][rows].astype(np.int64)
    return Listing(
        hot.thread_ids.texts.take(hot.comment_ids.scope[rows]),
        hot.parents_of(group),
        hot.comment_ids.texts.take(rows),
        group,
        *hot.tallies(rows),
        hot.comments["pinned"][rows] == 1,
    )

"""Reading comments and their tallies straight from the hot set."""

from typing import NamedTuple

import numpy as np

from betarank.columns.texts import Texts
from betarank.events.batch import Word
from betarank.order.groups import Places
from betarank.state.hot import HotSet


class Listing(NamedTuple):
    """Comments, in no order."""

    thread: Texts
    parent: Texts
    """Empty at the top level."""
    comment: Texts
    places: Places


def list_comments(hot: HotSet) -> Listing:
    """The visible comments in the hot set."""
    count = hot.comment_ids.rows
    listed = hot.are_listed(hot.comment_ids.scope[:count])
    rows = np.flatnonzero(listed & (hot.comments["status"][:count] == Word.VISIBLE))
    places, threads = hot.places(rows), hot.thread_ids.texts.take(hot.comment_ids.scope[rows])
    return Listing(threads, hot.parents_of(places.group), hot.comment_ids.texts.take(rows), places)

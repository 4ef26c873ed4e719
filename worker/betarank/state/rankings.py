"""The rankings of groups that are in memory."""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Ints, fitting
from betarank.events.batch import Word
from betarank.events.ranking import RankedComment, Ranking, RankingRecord, ranking_record
from betarank.state.cache import Cache
from betarank.state.recent import all_comments

# Bytes that a comment takes in a ranking, besides its id.
RANKED_COMMENT_BYTES = 48
# Comments that one checkpoint publishes again, after a change of method or for a deletion: about 6 MB.
REPUBLISHED_COMMENTS_MAX = 100_000
# Comments that become Python objects in one go, at most. The event loop waits for the GIL meanwhile.
_RANKED_AT_ONCE = 20_000


class SomeGroups(NamedTuple):
    groups: Ints
    done: int
    """The threads that have no more."""
    skip: int
    """Where to go on in the next thread."""


def rankings(cache: Cache, groups: Ints, top: int) -> list[Ranking]:
    """A group with nothing to show has a total of 0."""
    hot, head, threads = cache.hot, cache.changelog.head, cache.hot.threads_of(groups)
    rows, counts = cache.order.best(groups, top)
    up, down = hot.tallies(rows)
    best = list(map(RankedComment, hot.comment_ids.texts.take(rows).strings(), up.tolist(), down.tolist()))
    totals = cache.order.sizes(groups) * (hot.threads["status"][threads] != Word.DELETED)
    names, ends = (hot.thread_ids.texts.take(threads), hot.parents_of(groups)), np.cumsum(counts).tolist()
    return [
        Ranking(thread, parent or None, head.method, head.checkpoint, total, best[start:end])
        for thread, parent, total, start, end in zip(
            names[0].strings(), names[1].strings(), totals.tolist(), [0, *ends], ends, strict=False
        )
    ]


def ranking_records(cache: Cache, groups: Ints) -> list[RankingRecord]:
    top, records = cache.changelog.head.top, list[RankingRecord]()
    while len(groups):
        count = fitting(np.minimum(cache.order.sizes(groups[:_RANKED_AT_ONCE]), top), _RANKED_AT_ONCE)
        records += map(ranking_record, rankings(cache, groups[:count], top))
        groups = groups[count:]
    return records


def groups_of(cache: Cache, threads: Ints, skip: int, comments_max: float) -> SomeGroups:
    """The first groups of these threads that list a comment, until their rankings hold so many.

    A thread's groups are taken in an order that lasts, so `skip` holds even if it has left memory since.
    """
    parents, starts = all_comments(cache.hot, threads)
    groups = np.insert(2 * parents + 1, starts, 2 * threads)
    bounds = np.append(starts + np.arange(len(threads)), len(groups))
    sizes = np.minimum(cache.order.sizes(groups[skip:]), cache.changelog.head.top)
    count = fitting(sizes, comments_max)
    done = int(bounds.searchsorted(skip + count, side="right")) - 1
    return SomeGroups(groups[skip:][:count][sizes[:count] > 0], done, skip + count - int(bounds[done]))

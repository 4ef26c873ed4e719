"""Making the rankings topic's records for groups that are in memory."""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Ints, fitting
from betarank.events.ranking_json import RankingRecord, Rankings, ranking_records
from betarank.state.cache import Cache
from betarank.state.group_numbers import reply_groups, top_groups
from betarank.state.recent import all_comments

# Bytes that a comment takes in a ranking, besides its id.
RANKED_COMMENT_BYTES = 48
# Comments that one checkpoint publishes again, for a new method or a thread's status: about 6 MB.
REPUBLISHED_COMMENTS_MAX = 100_000
# Comments that are turned into JSON at once, few enough for the copies on the way to stay in the CPU's cache.
_RANKED_AT_ONCE = 10_000


class SomeGroups(NamedTuple):
    groups: Ints
    done: int
    """How many of the first threads are finished."""
    skip: int
    """How many groups of the next thread are done: the next call's `skip`."""


def rankings(cache: Cache, groups: Ints, top: int) -> Rankings:
    """The best `top` comments of each group. A group of a hidden or deleted thread has a total of 0."""
    hot, threads = cache.hot, cache.hot.threads_of(groups)
    rows, listed = cache.order.best(groups, top)
    totals = cache.order.sizes(groups) * hot.are_listed(threads)
    names = hot.thread_ids.texts.take(threads), hot.parents_of(groups)
    _, up, down, pinned, _ = hot.places(rows)
    return Rankings(*names, totals, listed, hot.comment_ids.texts.take(rows), up, down, pinned)


def publish(cache: Cache, groups: Ints) -> list[RankingRecord]:
    head, records = cache.changelog.head, list[RankingRecord]()
    while len(groups):
        count = fitting(np.minimum(cache.order.sizes(groups[:_RANKED_AT_ONCE]), head.top), _RANKED_AT_ONCE)
        records += ranking_records(rankings(cache, groups[:count], head.top), head.method, head.checkpoint)
        groups = groups[count:]
    return records


def groups_of(cache: Cache, threads: Ints, skip: int, comments_max: float) -> SomeGroups:
    """The groups of these threads that have a visible comment, up to `comments_max` ranked comments.

    It leaves out the first `skip` groups. They are in the order of their parents' numbers, which is stored,
    so `skip` stays right even if the thread has left memory since the last call.
    """
    parents, starts = all_comments(cache.hot, threads)
    groups = np.insert(reply_groups(parents), starts, top_groups(threads))
    bounds = np.append(starts + np.arange(len(threads)), len(groups))
    sizes = np.minimum(cache.order.sizes(groups[skip:]), cache.changelog.head.top)
    count = fitting(sizes, comments_max)
    done = int(bounds.searchsorted(skip + count, side="right")) - 1
    return SomeGroups(groups[skip:][:count][sizes[:count] > 0], done, skip + count - int(bounds[done]))

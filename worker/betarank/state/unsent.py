"""Keeping track of the changes that SQL lacks.

Every stored thread and comment says which checkpoint last changed it. So it is enough to remember which
threads to look at. If they become too many to remember, or are forgotten in a crash, a walk over all stored
threads finds them again.
"""

from dataclasses import dataclass
from itertools import islice, repeat

import numpy as np

from betarank.columns.arrays import fitting
from betarank.state.cache import Cache
from betarank.state.recent import EVER, changed_since
from betarank.state.sql_changes import changed_rows
from betarank.state.sql_rows import Rows
from betarank.state.sweep import STEP_THREADS
from betarank.state.walks import WalkStep, next_step

# The bytes that it takes to remember a thread with a short id, and the part of the memory that all may take.
_THREAD_BYTES, _MEMORY_PART = 130, 1 / 8


@dataclass
class _Walk:
    since: int
    """SQL may lack any change after this checkpoint, in the threads from `start` on."""
    rebuilds: bool = False
    """Whether it writes those threads anew, whatever SQL has of them."""
    start: bytes = b""

    @property
    def after(self) -> int:
        """The checkpoint after which a thread must have changed for this walk to write it."""
        return EVER if self.rebuilds else self.since


class Unsent:
    """The threads that SQL is behind on. It is true while there are any."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._head = cache, cache.changelog.head
        self._threads: dict[bytes, int] = {}
        """For each thread, the checkpoint after which SQL lacks its changes. The oldest comes first."""
        self._forgotten = self._head.changed
        """Changes up to this checkpoint may be missing from `_threads`."""
        self._walks: list[_Walk] = []
        """The walk that is under way, and at most one to follow it."""
        self._walks_turn = False

    def __bool__(self) -> bool:
        return bool(self._threads or self._walks)

    @property
    def nbytes(self) -> int:
        return len(self._threads) * _THREAD_BYTES

    @property
    def threads_to_read(self) -> int:
        """About how many threads the next `take` may have to read from the store."""
        return STEP_THREADS if self._walks else len(self._threads)

    @property
    def complete(self) -> int:
        """The checkpoint up to which `take` has handed over every change. SQL's mark may move there."""
        oldest = next(iter(self._threads.values()), self._head.checkpoint)
        return min([oldest, *(walk.since for walk in self._walks)])

    def add(self, ids: list[bytes]) -> None:
        """Note that these threads have changed in the present checkpoint.

        If that makes too many to remember, all are forgotten and left to a walk.
        """
        threads, since = self._threads, self._head.checkpoint - 1
        for each in ids:
            threads.setdefault(each, since)
        if self.nbytes > self._cache.limit.share * _MEMORY_PART:
            if not self._walks or self._walks[-1].start:  # A walk that has yet to begin will find them.
                self._walks.append(_Walk(since))
            self._walks[-1].since = min(self._walks[-1].since, next(iter(threads.values())))
            self._threads, self._forgotten = {}, self._head.checkpoint

    def resume(self, checkpoint: int) -> None:
        """Start from SQL's mark: it has every change up to this checkpoint, and may lack any later one."""
        if checkpoint < self._head.reranked:
            # A rebuild counts from the last reranking, not from 0, so that no thread's version in SQL falls.
            self._walks = [_Walk(self._head.reranked - 1, rebuilds=True)]
        elif checkpoint < self._forgotten:
            self._walks = [_Walk(min(checkpoint, self.complete))]

    def take(self, rows_max: int) -> Rows:
        """The rows of the next whole threads, about `rows_max` at most. The state must be as committed.

        During a walk, every other call takes the threads that have changed lately, so that those stay fresh.
        """
        self._forgotten, self._walks_turn = self._head.checkpoint, not self._walks_turn
        if self._walks and (self._walks_turn or not self._threads):
            return self._walk_on(self._walks[0], rows_max)
        return self._take_first(list(islice(self._threads, rows_max // 2 + 1)), rows_max)[1]

    def _walk_on(self, walk: _Walk, rows_max: int) -> Rows:
        manifests, after = next_step(self._cache.changelog, walk.start)
        changed = WalkStep(manifests.take(np.flatnonzero(manifests.threads["changed"] > walk.after)), after)
        count, rows = self._take_first(changed.manifests.ids, rows_max)
        start, end = walk.start, changed.resume_at(count)
        if end is None:
            del self._walks[0]
        else:
            walk.start = end
        return rows._replace(replaced=(start, end)) if walk.rebuilds else rows

    def _take_first(self, ids: list[bytes], rows_max: int) -> tuple[int, Rows]:
        """Take the first threads that fit in memory and in `rows_max`. Returns their count and rows."""
        threads, now = self._cache.hold(ids), self._head.checkpoint
        ids = ids[: len(threads)]
        since = np.fromiter(map(self._threads.get, ids, repeat(now)), np.int64, len(ids))
        for walk in self._walks:
            ahead = np.array([each >= walk.start for each in ids], np.bool_)
            since[ahead] = np.minimum(since[ahead], walk.after)
        hot = self._cache.hot
        # A thread that has been hidden or shown is written anew, as SQL keeps no rows of a hidden one.
        since[hot.threads["toggled"][threads] > since] = EVER
        comments, counts = changed_since(hot, threads, np.where(hot.are_listed(threads), since, now))
        count = fitting(counts + 1, rows_max)
        for each in ids[:count]:
            self._threads.pop(each, None)
        if not self._threads:
            self._threads = {}  # An emptied dict would keep its memory.
        return count, changed_rows(self._cache, threads[:count], since[:count], comments, counts[:count])

"""Bringing threads into memory, and dropping them when it is full.

The cache is dropped as a whole, and the busy threads come back with their next events. Choosing threads to
drop would cost about as much as loading those again, and would leave the memory in pieces.
"""

import math
from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Ints, Records, as_table
from betarank.columns.ids import Ids, add_id, find_id, guess_ids
from betarank.columns.jit import kernel, lean_kernel
from betarank.columns.texts import Texts
from betarank.order.groups import Groups, Moved
from betarank.order.methods import Method
from betarank.state.changelog import Changelog
from betarank.state.comment_runs import load_comments
from betarank.state.hot import NONE, STORED_FIELDS, HotSet
from betarank.state.manifests import Manifests

# The most bytes that a thread and a comment take in memory, besides their ids.
THREAD_BYTES, COMMENT_BYTES = 220, 306
# The most threads, and bytes of memory, that one load brings in. Loading takes half as much memory again.
_THREADS_AT_ONCE, _LOADED_BYTES_MAX = 2**14, 2**24
# The same limits for a quick load, which takes about a millisecond.
_QUICK_THREADS_MAX, _QUICK_BYTES_MAX = 32, 2**18


class Limit:
    """How much memory a partition's state may take. A worker subclasses it to share one among partitions."""

    def __init__(self, total: float = math.inf) -> None:
        self.total = total
        self.fixed = 0
        """Bytes that the partition can't drop: its roster."""

    @property
    def share(self) -> float:
        """Bytes that the partition can count on."""
        return self.total

    def room(self, held: int) -> float:
        """Bytes that the partition may add to the bytes `held`. Below 0, it should drop its cache."""
        return self.total - held

    def reserve(self, needed: int, largest: "Largest") -> None:
        """Called before a load, after which the partition will hold `needed` bytes even with no room."""

    def dropped(self) -> None:
        """Called after the partition has dropped its cache."""


class Largest(NamedTuple):
    """The largest thread of a load, for the error message if it can never fit."""

    nbytes: int
    thread: bytes
    comments: int


class Cache:
    """The hot set and the order of its comments, which are loaded and dropped together."""

    def __init__(self, changelog: Changelog, method: Method | None, limit: Limit) -> None:
        """With no method, comments are counted but not ranked."""
        self.changelog, self._method, self.limit = changelog, method, limit
        self.loads = 0
        """How many stored threads have been brought into memory so far."""
        self.hot: HotSet
        self._empty()

    def drop(self) -> None:
        """Forget all threads in memory. Nothing may be dirty, so there is nothing to write."""
        assert not self.hot.pending["threads"][0]
        self._empty()
        self.limit.dropped()

    @property
    def nbytes(self) -> int:
        return self.limit.fixed + self.hot.nbytes + (self._order.nbytes if self._order else 0)

    @property
    def is_full(self) -> bool:
        return self.limit.room(self.nbytes) < 0 and self.hot.thread_ids.rows > 0

    @property
    def order(self) -> Groups:
        assert self._order
        return self._order

    def admit(self, ids: Texts, *, if_quick: bool = False, for_events: bool = True) -> Ints:
        """Bring threads into memory. Returns the row of each id, up to the first whose thread did not fit.

        An empty cache always takes one thread, however large. A full one gives no rows `for_events`, which
        could add comments. With `if_quick`, only a few small threads are ever loaded. An empty id asks for no
        thread, and gets row 0.
        """
        first, rows = self.hot.thread_ids.rows, np.empty(len(ids.size), np.int64)
        missing = _find_threads(self.hot.thread_ids, ids, rows)
        if not len(missing):
            return rows[:0] if for_events and self.is_full else rows
        distinct = list(dict.fromkeys(ids.take(missing).lines()))
        if if_quick and len(distinct) > _QUICK_THREADS_MAX:
            return rows[: missing[0]]
        held = self.nbytes
        room = self.limit.room(held)
        if room < 0 and first:
            return rows[:0]
        distinct = distinct[:_THREADS_AT_ONCE]
        manifests = Manifests.find(self.changelog, distinct)
        sizes = _sizes(distinct, manifests)
        at_once = min(room, _QUICK_BYTES_MAX if if_quick else _LOADED_BYTES_MAX)
        if (if_quick and sizes[0] > at_once) or (sizes[0] > room and first):
            return rows[: missing[0]]
        totals = list(accumulate(sizes))
        count = max(bisect_right(totals, at_once), 1)
        at = sizes.index(max(sizes[:count]))
        comments = int(manifests.threads["comments"][at]) if manifests else 0
        self.limit.reserve(held + totals[count - 1], Largest(sizes[at], distinct[at], comments))
        self.hot = self.hot.with_threads(count, sum(map(len, distinct[:count])))
        found = _add_threads(self.hot.thread_ids, self.hot.threads, ids, missing, count, rows)
        if manifests:
            self._load(manifests if count == len(sizes) else manifests.take(np.arange(count)), first)
        return rows[:found]

    def hold(self, names: list[bytes]) -> Ints:
        """The rows of as many of the first threads as fit, and of at least one.

        It drops the cache if that is needed to make room, so nothing may be dirty.
        """
        ids = Texts.of_bytes(names)
        rows = self.admit(ids, for_events=False)
        if len(rows) or not names:
            return rows
        self.drop()
        return self.admit(ids)

    def reinsert(self, rows: Ints) -> Moved:
        """Move these comments to the places in the order that their present tallies give them."""
        if not self._order:
            return Moved(rows[:0], rows[:0], rows[:0])
        return self._order.update(self.hot.comment_ids.texts, rows, self.hot.places(rows))

    def _empty(self) -> None:
        head = self.changelog.head
        self.hot = HotSet.empty(head.keys, head.top)
        self._order = self._method and Groups(self._method, head.top)

    def _load(self, manifests: Manifests, first_thread: int) -> None:
        """Fill the new rows from `first_thread` on from their manifests, and load and rank their comments."""
        hot, stored = self.hot, manifests.threads
        rows, first = first_thread + np.arange(len(stored)), hot.comment_ids.rows
        threads = hot.threads[first_thread : first_thread + len(stored)]
        as_table(threads)[:, :STORED_FIELDS], threads["stored"] = as_table(stored), manifests.checksums != 0
        self.loads += int(np.count_nonzero(manifests.checksums))
        if manifests.totals[0]:
            self.hot = hot.with_comments(manifests.totals[0], int(stored["id_bytes"].sum()))
            load_comments(self.changelog, manifests, self.hot, rows)
            self.reinsert(np.arange(first, self.hot.comment_ids.rows))


def _sizes(names: list[bytes], manifests: Manifests | None) -> list[int]:
    """The bytes of memory that each of these threads would take. `manifests` is None if all are new."""
    sizes = [THREAD_BYTES + len(name) for name in names]
    if not manifests:
        return sizes
    of_comments = COMMENT_BYTES * manifests.threads["comments"] + manifests.threads["id_bytes"]
    return list((of_comments + sizes).tolist())


@kernel
def _find_threads(threads: Ids, ids: Texts, rows: Ints) -> Ints:
    """Write each id's row, or `NONE`, to `rows`. Returns the indices of the ids that are not in memory."""
    guess_ids(threads, np.zeros(len(rows), np.int64), ids, rows)
    for i in range(len(rows)):
        if rows[i] == NONE:
            rows[i] = find_id(threads, np.int64(0), ids, i) if ids.size[i] > 0 else 0  # type: ignore[arg-type]
    return np.flatnonzero(rows == NONE)


@lean_kernel
def _add_threads(thread_ids: Ids, threads: Records, ids: Texts, missing: Ints, count: int, rows: Ints) -> int:
    """Give rows to the first `count` distinct threads among the `missing` ids.

    Returns the index of the first id that is left without a row, or the number of ids if none is.
    """
    for i in missing:
        rows[i] = find_id(thread_ids, np.int64(0), ids, i)  # type: ignore[arg-type]
        if rows[i] == NONE:
            if not count:
                return int(i)
            rows[i], count = add_id(thread_ids, np.int64(0), ids, i), count - 1  # type: ignore[arg-type]
            threads[rows[i]]["newest"] = NONE
    return len(rows)

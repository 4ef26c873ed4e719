"""Freeing what a closed thread, a deleted thread or a deleted comment leaves. It costs that thread alone.

The event only sets a status, and its checkpoint adds a chore: a record whose key is the time from which it is
due, the checkpoint and the thread. A closing is due once no erasure from before it can still arrive or has
yet to be swept. A deletion is due at once.
"""

from collections import defaultdict
from math import ceil, inf

import numpy as np

from betarank.columns.arrays import Ints, fitting, sums
from betarank.columns.texts import Texts
from betarank.events.batch import Word
from betarank.state import rankings, sweep
from betarank.state.cache import Cache
from betarank.state.erasures import Erasures
from betarank.state.hot import NONE
from betarank.state.keys import CHORE
from betarank.state.manifests import OF_COMMENTS, Manifests
from betarank.state.runs import delete_runs

# Parts that one step deletes, unless a single thread has more. A tombstone takes about 50 bytes.
STEP_PARTS = 2**16


class Chores:
    def __init__(self, cache: Cache) -> None:
        self._cache, self._changelog = cache, cache.changelog
        self._first_due = min(map(_due, self._changelog.list_keys(CHORE, b"", 1)), default=inf)
        self._first_staged = inf
        """The same for chores that the store doesn't list yet."""
        self._unlisting = b"", 0
        self._sweeping: tuple[bytes, int | None, list[bytes]] = b"", None, []
        """These two have the thread that a step left unfinished. After a restart it is begun again."""
        self.freed_comments = 0
        """Those of deleted threads. They stay in the cache until it is dropped."""

    def are_due(self, horizon: int) -> bool:
        return self._first_due <= horizon + 1

    def add(self, threads: Ints) -> None:
        """Stage a chore for those of these threads that events have given one."""
        hot, checkpoint = self._cache.hot, self._changelog.head.checkpoint
        if not len(threads := threads[hot.threads["has_chore"][threads]]):
            return
        hot.threads["has_chore"][threads] = False
        due = (hot.threads["closed_at"][threads] + 1) * (hot.threads["status"][threads] == Word.CLOSED)
        chores = zip(due.tolist(), hot.thread_ids.texts.take(threads).lines(), strict=True)
        keys = [b"%b%016x/%016x/%b" % (CHORE, time, checkpoint, thread) for time, thread in chores]
        self._changelog.replace(keys, Texts.of_bytes([b""] * len(keys)), np.zeros(len(keys), np.int64))
        self._first_staged = min(self._first_staged, int(due.min()))

    def committed(self) -> None:
        self._first_due, self._first_staged = min(self._first_due, self._first_staged), inf

    def step(self, erasures: Erasures, horizon: int, share: float) -> Ints:
        """Returns the groups to publish nulls for. Nothing may be dirty, and a flush must follow."""
        count, chores = ceil(share * sweep.STEP_THREADS), defaultdict(list)
        listed = self._changelog.list_keys(CHORE, b"", count + 1)
        for key in listed[:count]:
            if _due(key) <= horizon + 1:
                chores[key.split(b"/", 2)[2]].append(key)
        threads = self._cache.hold(list(chores))
        rows = self._cache.hot.threads.take(threads)
        deleted = rows["status"] == Word.DELETED
        closed = (rows["status"] == Word.CLOSED) & (rows["closed_at"] <= horizon)
        groups, unlisted = self._unlist(threads[deleted], share)
        freed = self._free(np.concatenate([unlisted, threads[closed]]), share)
        done = [key for thread in freed for key in chores[thread]]
        done += self._sweep(erasures, self._ids(threads[~deleted & ~closed]), chores, share)
        self._changelog.remove([CHORE + key for key in done])
        self._first_due = min(map(_due, set(listed).difference(done)), default=inf)
        return groups

    def _unlist(self, threads: Ints, share: float) -> tuple[Ints, Ints]:
        """The next groups of deleted threads, and the threads that have no more."""
        ids = self._ids(threads)
        skip = self._unlisting[1] if self._unlisting[0] in ids[:1] else 0
        some = rankings.groups_of(self._cache, threads, skip, share * rankings.REPUBLISHED_COMMENTS_MAX)
        self._unlisting = (ids[some.done], some.skip) if some.done < len(ids) else (b"", 0)
        return some.groups, threads[: some.done]

    def _free(self, threads: Ints, share: float) -> list[bytes]:
        """Delete the voters of the first threads, and the comments of those that are deleted."""
        hot, manifests = self._cache.hot, Manifests.read(self._changelog, self._ids(threads))
        parts = sums(manifests.runs["owner"], manifests.runs["parts"], len(threads))
        first = np.arange(fitting(parts, share * STEP_PARTS))
        threads, manifests = threads[first], manifests.take(first)
        deleted, runs = hot.threads["status"][threads] == Word.DELETED, manifests.runs
        stays = (runs["kind"] == OF_COMMENTS) & ~deleted[runs["owner"]]
        delete_runs(self._changelog, manifests.ids, runs.compress(~stays))
        self.freed_comments += int(hot.threads["comments"][threads[deleted]].sum())
        hot.threads["voter_records"][threads] = 0
        for field, nothing in (("comments", 0), ("id_bytes", 0), ("newest", NONE)):
            hot.threads[field][threads[deleted]] = nothing
        manifests._replace(
            threads=hot.stored_threads(threads),
            runs=runs.compress(stays),
            comments=manifests.comments._replace(size=manifests.comments.size * ~deleted),
            entries=manifests.entries._replace(size=np.zeros_like(threads)),
        ).write(self._changelog)
        return manifests.ids

    def _sweep(
        self, erasures: Erasures, ids: list[bytes], chores: dict[bytes, list[bytes]], share: float
    ) -> list[bytes]:
        """Remove the voters of deleted comments. Returns the chores that are done."""
        if not ids:
            return []
        thread, cursor, begun = self._sweeping
        if thread == ids[0]:  # Its later chores need a sweep from the start.
            chores[thread] = [key for key in chores[thread] if key in begun]
        swept = sweep.sweep(
            self._cache, erasures, ids, cursor if thread == ids[0] else None, share, deleted=True
        )
        self._sweeping = b"", None, []
        if swept.done < len(ids):
            self._sweeping = ids[swept.done], swept.cursor, chores[ids[swept.done]]
        return [key for thread in ids[: swept.done] for key in chores[thread]]

    def _ids(self, threads: Ints) -> list[bytes]:
        return self._cache.hot.thread_ids.texts.take(threads).lines()


def _due(key: bytes) -> float:
    return int(key[:16], 16)

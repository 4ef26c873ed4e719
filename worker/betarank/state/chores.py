"""Chores: slow work that an event leaves for later, and that concerns its own thread alone.

After a thread is closed or deleted, or a comment is deleted, there are records to free. After a thread is
hidden or shown again, all its rankings have to be published again, which is called *relisting*.

The event itself only sets a status, and its checkpoint adds the chore. That is a record with no payload,
whose key has the time from which it is due, the checkpoint and the thread. A closing is due once the horizon
has passed it, as earlier erasures and bans still need the thread's voters. The others are due at once.
"""

from collections import defaultdict
from math import ceil, inf

import numpy as np

from betarank.columns.arrays import Ints, fitting, sums
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.events.batch import Word
from betarank.state import rankings, sweep
from betarank.state.cache import Cache
from betarank.state.hot import NONE, HotSet, touch_thread
from betarank.state.manifests import OF_COMMENTS, Manifests
from betarank.state.record_keys import CHORE
from betarank.state.roster import Roster
from betarank.state.runs import delete_runs

# Parts that one step deletes, unless a single thread has more. A tombstone takes about 50 bytes.
STEP_PARTS = 2**16

# How the key of a chore to relist begins. A thread has one such chore for as long as it is `relisting`.
_RELIST = b"%016x/%016x/" % (0, 0)


class Chores:
    def __init__(self, cache: Cache) -> None:
        self._cache, self._changelog = cache, cache.changelog
        self._first_due = min(map(_due, self._changelog.list_keys(CHORE, b"", 1)), default=inf)
        self._first_staged = inf
        """When the first stored chore is due, and when the first staged one is."""
        self._relisting: tuple[tuple[object, ...], int] = (), 0
        self._sweeping: tuple[bytes, int | None, list[bytes]] = b"", None, []
        """Where a step left a thread unfinished. After a restart, that thread is begun again.

        `_relisting` has the thread's id and status, and the groups that are done. `_sweeping` has its id, the
        cursor, and the chores that this sweep will complete.
        """
        self.freed_comments = 0
        """How many comments in the cache are of deleted threads. They take memory until it is dropped."""

    def are_due(self, horizon: int) -> bool:
        return self._first_due <= horizon + 1

    def add(self, threads: Ints, to_relist: Ints) -> None:
        """Stage a chore for each of the `threads` whose `has_chore` is set, and one for each `to_relist`."""
        hot, checkpoint = self._cache.hot, self._changelog.head.checkpoint
        if not len(threads := threads[hot.threads["has_chore"][threads]]) and not len(to_relist):
            return
        hot.threads["has_chore"][threads] = False
        due = (hot.threads["closed_at"][threads] + 1) * (hot.threads["status"][threads] == Word.CLOSED)
        chores = zip(due.tolist(), hot.thread_ids.texts.take(threads).lines(), strict=True)
        keys = [b"%b%016x/%016x/%b" % (CHORE, time, checkpoint, thread) for time, thread in chores]
        keys += [CHORE + _RELIST + thread for thread in self._ids(to_relist)]
        self._changelog.replace(keys, Texts.of_bytes([b""] * len(keys)), np.zeros(len(keys), np.int64))
        self._first_staged = min(self._first_staged, 0 if len(to_relist) else int(due.min()))

    def committed(self) -> None:
        """The staged chores will be in the store by the next step, so they may now fall due."""
        self._first_due, self._first_staged = min(self._first_due, self._first_staged), inf

    def step(self, roster: Roster, horizon: int, share: float) -> Ints:
        """Do the first chores that are due, and return the groups whose rankings are to be published.

        Nothing may be dirty, and a flush must follow.
        """
        count = ceil(share * sweep.STEP_THREADS)
        listed = self._changelog.list_keys(CHORE, b"", count + 1)
        to_relist = [key.removeprefix(_RELIST) for key in listed[:count] if key.startswith(_RELIST)]
        if to_relist:  # These go first, as they are the only chores that readers wait for.
            groups, threads = self._relist(self._cache.hold(to_relist), share)
            _finish_relisting(self._cache.hot, threads)
            done = [_RELIST + thread for thread in self._ids(threads)]
        else:
            groups, done = self._clean_up(listed[:count], roster, horizon, share)
        self._changelog.remove([CHORE + key for key in done])
        self._first_due = min(map(_due, set(listed).difference(done)), default=inf)
        return groups

    def _clean_up(
        self, keys: list[bytes], roster: Roster, horizon: int, share: float
    ) -> tuple[Ints, list[bytes]]:
        """Do the chores of closed and deleted threads, and of deleted comments.

        Returns the groups to publish nulls for, and the keys of the chores that are done.
        """
        chores = defaultdict(list)
        for key in keys:
            if _due(key) <= horizon + 1:
                chores[key.split(b"/", 2)[2]].append(key)
        threads = self._cache.hold(list(chores))
        rows = self._cache.hot.threads.take(threads)
        deleted = rows["status"] == Word.DELETED
        closed = (rows["status"] == Word.CLOSED) & (rows["closed_at"] <= horizon)
        groups, unlisted = self._relist(threads[deleted], share)
        freed = self._free(np.concatenate([unlisted, threads[closed]]), share)
        done = [key for thread in freed for key in chores[thread]]
        done += self._sweep(roster, horizon, self._ids(threads[~deleted & ~closed]), chores, share)
        return groups, done

    def _relist(self, threads: Ints, share: float) -> tuple[Ints, Ints]:
        """The next groups of these threads to publish, and the threads that are then finished.

        A thread is begun again if it has been hidden, shown or deleted since the step that left it
        unfinished.
        """
        fields = self._cache.hot.threads[["toggled", "status"]][threads].tolist()
        states = [(thread, *own) for thread, own in zip(self._ids(threads), fields, strict=True)]
        skip = self._relisting[1] if self._relisting[0] in states[:1] else 0
        some = rankings.groups_of(self._cache, threads, skip, share * rankings.REPUBLISHED_COMMENTS_MAX)
        if some.done < len(states) or self._relisting[0] in states:
            self._relisting = (states[some.done], some.skip) if some.done < len(states) else ((), 0)
        return some.groups, threads[: some.done]

    def _free(self, threads: Ints, share: float) -> list[bytes]:
        """Delete the voters of these threads, and also the comments of those that are deleted.

        It takes as many of the first threads as the step's `share` allows, and returns their ids.
        """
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
        self, roster: Roster, horizon: int, ids: list[bytes], chores: dict[bytes, list[bytes]], share: float
    ) -> list[bytes]:
        """Remove the voters of deleted comments. Returns the chores that are done."""
        if not ids:
            return []
        thread, cursor, begun = self._sweeping
        # Go on with the unfinished thread. Chores that it has got since need a sweep from its start, so they
        # stay.
        if thread == ids[0]:
            chores[thread] = [key for key in chores[thread] if key in begun]
        else:
            cursor = None
        manifests = Manifests.read(self._changelog, ids)
        swept = sweep.sweep(self._cache, roster, horizon, manifests, cursor, share, deleted=True)
        self._sweeping = b"", None, []
        if swept.done < len(ids):
            self._sweeping = ids[swept.done], swept.cursor, chores[ids[swept.done]]
        return [key for thread in ids[: swept.done] for key in chores[thread]]

    def _ids(self, threads: Ints) -> list[bytes]:
        return self._cache.hot.thread_ids.texts.take(threads).lines()


@lean_kernel
def _finish_relisting(hot: HotSet, threads: Ints) -> None:
    for row in threads:
        hot.threads[row]["relisting"] = 0
        touch_thread(hot, row)


def _due(key: bytes) -> float:
    """The event time from which the chore with this key is due."""
    return int(key[:16], 16)

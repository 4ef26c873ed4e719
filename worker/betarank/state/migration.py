"""Converting format 1, a checkpoint at a time.

The old rows go through the hot set as events would: first the threads, then their comments, then the votes.
The head counts the rows that are done, and the old records are deleted only after the last. So a worker that
is killed at any point leaves a state that the next one goes on with, and that release 0.1.0 refuses.
"""

from math import ceil

import numpy as np

from betarank.columns.arrays import Ints, Records
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.events.batch import Word
from betarank.state import format1
from betarank.state.cache import Cache
from betarank.state.changelog import Changelog
from betarank.state.entries import VERSIONED, VOTE_MASK, Casts, cast_vote, vote_of, voter_in
from betarank.state.group_numbers import reply_group
from betarank.state.head import Migration
from betarank.state.hot import HotSet, comment_row, parents_among, touch_comment, touch_thread
from betarank.state.record_keys import end_of
from betarank.state.roster import ROSTER_ROW, WAITING, Roster

# The votes that one step converts, about 2 MB of records; and the threads or comments, about 1 MB.
STEP_VOTES, STEP_ROWS = 2**16, 2**14
# The old tables, in the order in which they are converted.
_THREADS, _COMMENTS, _VOTES = range(3)


class Converter:
    """Feeds the old rows to the hot set.

    It holds the old tables whole, in under half the memory that release 0.1.0 took for them.
    """

    def __init__(self, cache: Cache, progress: Migration) -> None:
        self._cache, self._progress = cache, progress
        self._old = old = format1.Tables.load(cache.changelog.store, progress)
        thread_of = old.comments["thread"]
        # A deleted thread's comments are needed only for the nulls that its chore publishes.
        ended = old.threads["status"][thread_of] == Word.DELETED
        comments = np.flatnonzero(
            (old.comment_ids.size > 0) & (~ended | (old.comments["status"] == Word.VISIBLE))
        )
        counts = ~ended & (old.comments["status"] != Word.DELETED)
        votes = np.flatnonzero(counts[old.votes["comment"]]).astype(np.int32)
        self._rows = (
            np.flatnonzero(old.thread_ids.size > 0),
            comments[thread_of[comments].argsort(kind="stable")],
            votes[thread_of[old.votes["comment"][votes]].argsort(kind="stable")],
        )

    def roster(self) -> Roster:
        """The old erasures. All get a walk, as the last owner may not have finished removing their votes."""
        old, rows = self._old.erased, np.zeros(len(self._old.erased), ROSTER_ROW)
        rows["voter"], rows["voter_rest"], rows["word"] = (
            old["voter"],
            old["voter_rest"] & ~VOTE_MASK,
            old["version"],
        )
        roster = Roster.of(rows)
        roster.set_stage(np.ones(len(rows), np.bool_), WAITING)
        return roster

    def step(self, share: float) -> Casts:
        """Convert the next rows of one table, and return the votes among them.

        Nothing may be dirty, and a flush of those votes must follow.
        """
        old, start, casts = self._old, self._progress.converted or 0, Casts.empty()
        for table, rows in enumerate(self._rows):
            if start >= len(rows):
                start -= len(rows)
                continue
            rows = rows[start:][: ceil(share * (STEP_VOTES if table == _VOTES else STEP_ROWS))].astype(
                np.int64
            )
            comments = old.votes["comment"][rows].astype(np.int64) if table == _VOTES else rows
            threads = self._hold(
                rows if table == _THREADS else old.comments["thread"][comments].astype(np.int64)
            )
            rows, comments = rows[: len(threads)], comments[: len(threads)]
            if table == _THREADS:
                _add_threads(self._cache.hot, threads, old.threads.take(rows))
            elif table == _COMMENTS:
                self._add_comments(threads, rows)
            else:
                casts = Casts.empty(len(rows))
                _add_votes(
                    self._cache.hot, casts, threads, old.comment_ids.take(comments), old.votes.take(rows)
                )
            self._progress.converted = (self._progress.converted or 0) + len(rows)
            return casts
        self._progress.converted = None
        return casts

    def _hold(self, old_threads: Ints) -> Ints:
        """Bring in the threads of these old rows, which are sorted. Returns new rows for as many as fit."""
        distinct, index = np.unique(old_threads, return_inverse=True)
        threads = self._cache.hold(self._old.thread_ids.take(distinct[:STEP_ROWS]).lines())
        return threads[index[index < len(threads)]]

    def _add_comments(self, threads: Ints, rows: Ints) -> None:
        ids, comments = self._old.comment_ids, self._old.comments.take(rows)
        names, parents = ids.take(rows), parents_among(ids, comments["group"])
        hot = self._cache.hot = self._cache.hot.with_comments(
            2 * len(rows), names.size.sum() + parents.size.sum()
        )
        _add_comments(hot, threads, names, parents, comments)


def delete_old_records(changelog: Changelog, share: float) -> bool:
    """Stage tombstones for the next records of format 1. Returns whether any were left."""
    for prefix in format1.PREFIXES:
        if records := changelog.store.scan(prefix, end_of(prefix), ceil(share * STEP_ROWS)):
            changelog.delete([key for key, _ in records])
            return True
    return False


@lean_kernel
def _add_threads(hot: HotSet, rows: Ints, old: Records) -> None:
    for i, row in enumerate(rows):
        thread = hot.threads[row]
        thread["status"], thread["erasures_before"] = old[i]["status"], old[i]["erased"]
        thread["has_chore"] = thread["status"] != Word.ABSENT
        thread["closes"] = thread["status"] == Word.CLOSED
        touch_thread(hot, row)


@lean_kernel
def _add_comments(hot: HotSet, threads: Ints, ids: Texts, parents: Texts, old_rows: Records) -> None:
    for i, old in enumerate(old_rows):
        row = comment_row(hot, threads[i], ids, i)
        comment = hot.comments[row]
        if parents.size[i]:
            comment["group"] = reply_group(comment_row(hot, threads[i], parents, i))
        comment["status"], comment["pinned"] = old["status"], old["pinned"]
        comment["up"], comment["down"] = old["up"], old["down"]
        comment["imported_up"], comment["imported_down"] = old["imported_up"], old["imported_down"]
        comment["parent_version"], comment["pinned_version"] = old["parent_version"], old["pinned_version"]
        comment["status_version"] = old["status_version"]
        touch_comment(hot, threads[i], row)


@lean_kernel
def _add_votes(hot: HotSet, casts: Casts, threads: Ints, comments: Texts, old_rows: Records) -> None:
    for i, old in enumerate(old_rows):
        row, voter = (
            comment_row(hot, threads[i], comments, i),
            voter_in(old),
        )
        cast_vote(hot, casts, threads[i], row, voter, vote_of(old), old["version"], np.int64(VERSIONED))  # type: ignore[arg-type]

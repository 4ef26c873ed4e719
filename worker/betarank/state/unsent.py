"""What SQL has yet to be told.

These are flags, not copies: however long the database is away, they take no more room, and a comment
that changed many times is written once.
"""

import numpy as np

from betarank.columns.arrays import Flags, Ints, with_room
from betarank.events.batch import Word
from betarank.order.groups import Groups
from betarank.state.listing import COUNTED
from betarank.state.rows import LISTED, REMOVED, CommentRows, GroupRows, Rows
from betarank.state.state import State


class RowSet:
    def __init__(self) -> None:
        self._flags: Flags = np.zeros(0, np.bool_)

    def __bool__(self) -> bool:
        return bool(self._flags.any())

    def add(self, rows: Ints) -> None:
        if len(rows):
            self._flags = with_room(self._flags, int(rows.max()) + 1)
            self._flags[rows] = True

    def discard(self, rows: Ints) -> None:
        self._flags[rows[rows < len(self._flags)]] = False

    def take(self) -> Ints:
        rows = np.flatnonzero(self._flags)
        self._flags[rows] = False
        return rows


class Unsent:
    def __init__(self) -> None:
        self.cleared, self.comments, self.groups = RowSet(), RowSet(), RowSet()

    def __bool__(self) -> bool:
        return bool(self.comments or self.cleared or self.groups)

    def rewrite_since(self, state: State, checkpoint: int) -> None:
        """Plan to delete and rewrite every thread that changed after a checkpoint, and nothing else."""
        for rows in (self.cleared, self.comments, self.groups):
            rows.take()
        newer = state.threads.rows["changed"] > checkpoint
        comments = state.comments.rows[: state.comment_ids.rows]
        rewritten = np.flatnonzero(newer[comments["thread"]] & (comments["status"] != Word.ABSENT))
        self.cleared.add(np.flatnonzero(newer))
        self.comments.add(rewritten)
        self.groups.add(comments["group"][rewritten[comments["status"][rewritten] == Word.VISIBLE]])

    def take(self, state: State, order: Groups) -> Rows:
        """The rows share only bytes of ids with the state, and those are never overwritten."""
        comments, threads = state.comments.rows, state.thread_ids.texts
        thread_status = state.threads.rows["status"]
        rows = self.comments.take()
        rows = rows[thread_status[comments["thread"][rows]] != Word.DELETED]
        rows = rows[np.argsort(comments["thread"][rows], kind="stable")]  # Neighbours in SQL's indexes.
        listed = comments["status"][rows] == Word.VISIBLE
        key, weight = np.zeros(len(rows)), np.zeros(len(rows), np.int64)
        key[listed], weight[listed] = order.sort_values(rows[listed])
        up, down = state.tallies(rows)
        counted = np.isin(comments["status"][rows], COUNTED)
        groups = self.groups.take()
        groups = groups[thread_status[state.threads_of(groups)] != Word.DELETED]
        return Rows(
            threads.take(self.cleared.take()),
            CommentRows(
                threads.take(state.comment_ids.scope[rows]),
                state.comment_ids.texts.take(rows),
                state.parents_of(comments["group"][rows].astype(np.int64)),
                up * counted,
                down * counted,
                np.where(listed, LISTED + comments["pinned"][rows], REMOVED).astype(np.int64),
                key,
                weight,
            ),
            GroupRows(threads.take(state.threads_of(groups)), state.parents_of(groups), order.sizes(groups)),
        )

"""Reading comments and their tallies straight from the tables."""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Ints
from betarank.columns.ids import find_id
from betarank.columns.texts import Texts
from betarank.events.batch import Word
from betarank.state.state import State

COUNTED = (Word.VISIBLE, Word.HIDDEN)
"""The statuses of comments that have a tally."""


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


def list_comments(state: State, *statuses: Word) -> Listing:
    rows = _having(state, np.arange(state.comment_ids.rows), statuses)
    group = state.comments.rows["group"][rows].astype(np.int64)
    return Listing(
        state.thread_ids.texts.take(state.comment_ids.scope[rows]),
        state.parents_of(group),
        state.comment_ids.texts.take(rows),
        group,
        *state.tallies(rows),
        state.comments.rows["pinned"][rows] == 1,
    )


def find_tally(state: State, thread: str, comment: str) -> tuple[int, int] | None:
    texts = Texts.of([thread, comment])
    row = find_id(state.comment_ids, find_id(state.thread_ids, 0, texts, 0), texts, 1)
    up, down = state.tallies(_having(state, np.array([row] if row >= 0 else [], np.int64), COUNTED))
    return (int(up[0]), int(down[0])) if len(up) else None


def _having(state: State, rows: Ints, statuses: tuple[Word, ...]) -> Ints:
    alive = state.threads.rows["status"][state.comment_ids.scope[rows]] != Word.DELETED
    return np.compress(alive & np.isin(state.comments.rows["status"][rows], statuses), rows)

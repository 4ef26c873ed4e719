"""Freeing what erasure, closing and deletion leave behind, a bounded piece at a time.

An event only sets a status. Sweeps then pass over the tables and act on what the statuses say, so their
progress needn't be stored: after a restart they start again.
"""

from dataclasses import dataclass

import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.jit import lean_kernel
from betarank.events.batch import Word
from betarank.threads.pages import soil
from betarank.threads.state import State, count_vote
from betarank.threads.votes import find_vote, remove_vote

# Rows that one step looks at: a few milliseconds' work.
STEP_ROWS = 2**20

# Pages of votes, or comments, that one step changes: at most about 20 MB of a checkpoint.
STEP_CHANGES = 2**13


@dataclass
class Sweep:
    """A cursor that passes over a table until a whole pass has followed the last request."""

    at: int = 0
    running: bool = False
    again: bool = False

    def request(self) -> None:
        self.again = self.running and self.at > 0
        self.running = True

    def move(self, to: int, rows: int) -> None:
        self.at = to
        if to >= rows:
            self.at, self.running, self.again = 0, self.again, False


def sweep_votes(state: State, sweep: Sweep) -> None:
    if sweep.running:
        stopped = _release_votes(state, sweep.at, sweep.at + STEP_ROWS, STEP_CHANGES)
        sweep.move(stopped, state.votes.rows)


def unlist_comments(state: State, sweep: Sweep) -> Ints:
    """Delete the next comments of deleted threads, and return them."""
    if not sweep.running:
        return np.zeros(0, np.int64)
    ids, start = state.comment_ids, sweep.at
    end = min(start + STEP_ROWS, ids.rows)
    deleted = state.threads.rows["status"][ids.scope[start:end]] == Word.DELETED
    rows = start + np.flatnonzero(deleted & (ids.texts.size[start:end] > 0))[:STEP_CHANGES]
    listed = rows[state.comments.rows["status"][rows] == Word.VISIBLE]
    state.comments.rows["status"][listed] = Word.DELETED
    state.comments.dirty[listed >> state.comments.shift] = state.touched[listed] = True
    sweep.move(int(rows[-1]) + 1 if len(rows) == STEP_CHANGES else end, ids.rows)
    return rows


def free_comments(state: State, rows: Ints) -> State:
    """Nothing may point at these rows any more: no vote, no ranking and no listed reply."""
    state.comments.rows[rows] = 0
    state.comments.dirty[rows >> state.comments.shift] = True
    return state._replace(comment_ids=state.comment_ids.without(rows))


@lean_kernel
def _release_votes(state: State, at: int, end: int, pages: int) -> int:
    """Drop the records of erased voters and of ended threads and comments. Returns where it stopped."""
    votes, erased = state.votes, state.erased
    while at < min(end, votes.used[0]) and pages > 0:
        vote = votes.table.rows[at]
        row, side = vote["comment"], (vote["mark"] & 3) - 1
        comment = state.comments.rows[row]
        thread = state.threads.rows[comment["thread"]]
        erasure = find_vote(erased, 0, (vote["voter"], vote["mark"] & ~3)) if erased.used[0] else -1
        if erasure < 0 and thread["status"] == Word.ABSENT and comment["status"] != Word.DELETED:
            at += 1
            continue
        count_vote(state.voted[row], side, -1)
        state.voted[row]["rows"] -= 1
        in_time = erasure >= 0 and (thread["status"] == Word.ABSENT or erasure < thread["erased"])
        if in_time and erased.table.rows[erasure]["version"] == Word.RETRACT:
            state.touched[row] = True
        else:
            count_vote(comment, side, 1)
            pages -= not state.comments.dirty[row >> state.comments.shift]
            soil(state.comments, row)
        for changed in (at, votes.used[0] - 1):
            pages -= not votes.table.dirty[changed >> votes.table.shift]
        remove_vote(votes, at)
    return at

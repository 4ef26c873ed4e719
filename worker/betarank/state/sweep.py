"""Freeing what erasure, closing and deletion leave behind, a bounded piece at a time.

An event only sets a status. Sweeps then pass over the tables and act on what the statuses say, so their
progress needn't be stored: after a restart they start again.

They act on an erasure or a closing only once its time is settled. Until then a vote sent before the erasure,
or an erasure sent before the closing, may be on its way from another partition.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from betarank.columns.arrays import Ints, Records
from betarank.columns.jit import lean_kernel
from betarank.events.batch import Word
from betarank.state.pages import soil
from betarank.state.state import UNCONFIRMED, State, confirm, count_vote
from betarank.state.votes import NO_VOTE, find_vote, remove_vote, time_of, vote_at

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


def sweep_votes(state: State, sweep: Sweep, settled: int, share: float = 1) -> None:
    """One step, with this share of the most changes."""
    if sweep.running:
        stopped = _release_votes(state, sweep.at, sweep.at + STEP_ROWS, ceil(share * STEP_CHANGES), settled)
        sweep.move(stopped, state.votes.rows)


def unlist_comments(state: State, sweep: Sweep, share: float) -> Ints:
    """Delete the next comments of deleted threads, and return them."""
    if not sweep.running:
        return np.zeros(0, np.int64)
    ids, start, most = state.comment_ids, sweep.at, ceil(share * STEP_CHANGES)
    end = min(start + STEP_ROWS, ids.rows)
    deleted = state.threads.rows["status"][ids.scope[start:end]] == Word.DELETED
    rows = start + np.flatnonzero(deleted & (ids.texts.size[start:end] > 0))[:most]
    listed = rows[state.comments.rows["status"][rows] == Word.VISIBLE]
    state.comments.rows["status"][listed] = Word.DELETED
    state.comments.dirty[listed >> state.comments.shift] = state.touched[listed] = True
    sweep.move(int(rows[-1]) + 1 if len(rows) == most else end, ids.rows)
    return rows


def free_comments(state: State, rows: Ints) -> State:
    """Nothing may point at these rows any more: no vote, no ranking and no listed reply."""
    state.comments.rows[rows] = 0
    state.comments.dirty[rows >> state.comments.shift] = True
    return state._replace(comment_ids=state.comment_ids.without(rows))


@lean_kernel
def _release_votes(state: State, at: int, end: int, pages: int, settled: int) -> int:
    """Drop the records of erased voters and of ended threads and comments. Returns where it stopped."""
    votes, erased = state.votes, state.erased
    while at < min(end, votes.used[0]) and pages > 0:
        vote = votes.table.rows[at]
        row, side = vote["comment"], (vote["mark"] & 3) - 1
        comment = state.comments.rows[row]
        thread = state.threads.rows[comment["thread"]]
        erasure = find_vote(erased, 0, (vote["voter"], vote["mark"] & ~3)) if erased.used[0] else -1
        erased_at = time_of(erased, erasure) if erasure >= 0 else settled + 1
        closed_at = state.closings.rows[comment["thread"]]["time"]
        is_open = thread["status"] == Word.ABSENT
        ended = comment["status"] == Word.DELETED or thread["status"] == Word.DELETED
        if not ended and erased_at > settled and (is_open or closed_at > settled):
            at += 1
            continue
        count_vote(state.voted[row], side, -1)
        state.voted[row]["rows"] -= 1
        kept = side
        if erased_at <= settled:
            kept = vote_at(votes, at, erased_at)
            in_time = is_open or (erased_at, erasure) < (closed_at, thread["erased"])
            if in_time and kept != NO_VOTE and erased.table.rows[erasure]["version"] == Word.RETRACT:
                kept = 0
        state.touched[row] |= kept != side
        if _fold(comment, kept, state.voted[row]["rows"]):
            pages -= not state.comments.dirty[row >> state.comments.shift]
            soil(state.comments, row)
        for changed in (at, votes.used[0] - 1):
            pages -= not votes.table.dirty[changed >> votes.table.shift]
        remove_vote(votes, at)
    return at


@lean_kernel
def _fold(comment: Records, vote: int, voters_left: int) -> bool:
    """Move a vote that loses its record into its comment's totals. Returns whether that changed the row."""
    if vote != NO_VOTE:
        count_vote(comment, vote, 1)
        return confirm(comment) or vote != 0
    if voters_left or comment["status_version"] != UNCONFIRMED:
        return False
    comment["status"] = Word.ABSENT.value  # Only votes that came after their voters' erasures told of it.
    return True

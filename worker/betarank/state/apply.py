"""What each event does to the tables."""

import numpy as np

from betarank.columns.arrays import Ints, Records
from betarank.columns.ids import Ids, add_id, find_id, guess_ids
from betarank.columns.jit import kernel, lean_kernel, prefetch
from betarank.columns.siphash import siphash
from betarank.columns.texts import ABSENT, Texts
from betarank.events.batch import TOP_LEVEL, UNSET, Batch, Kind, Word
from betarank.state.history import keep_change
from betarank.state.pages import Table, soil
from betarank.state.state import (
    LOWEST_VERSION,
    UNCONFIRMED,
    State,
    confirm,
    count_vote,
    reply_group,
    top_group,
)
from betarank.state.votes import (
    Voter,
    Votes,
    add_vote,
    find_vote,
    set_first_vote,
    set_vote,
    time_of,
    vote_code,
)

TOO_LATE, STALE_VERSION, VOTER_ERASED, COMMENT_DELETED, THREAD_DELETED = range(-2, -7, -1)
"""Outcomes of an event that has no effect. `TOO_LATE` is that of a vote on a closed thread."""

_AHEAD = 16  # Votes between asking for a piece of memory and needing it.


@kernel
def apply_batch(state: State, batch: Batch, times: Ints, settled: int) -> tuple[Ints, bool]:
    """Apply the events in order. Returns their outcomes, and whether any left rows to sweep.

    Known ids are looked up before, and voters' votes cast after, in passes whose cache misses overlap.
    """
    count = len(batch.kind)
    threads, comments, casts = (
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty((count, 3), np.int64),
    )
    guess_ids(state.thread_ids, np.zeros(count, np.int64), batch.thread, threads)
    guess_ids(state.comment_ids, threads, batch.comment, comments)
    to_sweep = _apply_in_order(state, batch, times, settled, threads, comments, casts)
    _cast_votes(state, batch, times, settled, casts)
    return casts[:, 0].copy(), to_sweep


@lean_kernel
def _apply_in_order(
    state: State, batch: Batch, times: Ints, settled: int, threads: Ints, comments: Ints, casts: Ints
) -> bool:
    """Do all but cast voters' votes: for each of those, leave its comment and voter in `casts`.

    An event with no effect gets its outcome in place of the comment.
    `threads` and `comments` hold each event's rows, or -1 where they have yet to be found.
    """
    to_sweep, voter = False, (0, 0)
    for i, kind in enumerate(batch.kind):
        prefetch(state.comments.rows, comments[min(i + _AHEAD, len(comments) - 1)])
        casts[i, 0] = -1
        has_voter = kind == Kind.ERASE or (kind == Kind.VOTE and batch.voter.size[i] != ABSENT)
        if has_voter:
            voter = _voter(state.thread_ids.secret, batch.voter, i)
        if kind == Kind.SKIP:
            continue
        erasure = find_vote(state.erased, 0, voter) if has_voter and state.erased.used[0] else -1
        if erasure >= 0 and not _precedes(times[i], time_of(state.erased, erasure), settled):
            casts[i, 0] = VOTER_ERASED
            continue
        if kind == Kind.ERASE:
            _erase(state.erased, erasure, voter, batch.mode[i], times[i])
            to_sweep = True
            continue
        thread = threads[i] if threads[i] >= 0 else _thread(state.thread_ids, state.threads, batch.thread, i)
        status = state.threads.rows[thread]["status"]
        if status == Word.DELETED:
            casts[i, 0] = THREAD_DELETED
            continue
        if kind == Kind.THREAD:
            _end_thread(state, thread, batch.status[i], times[i])
            to_sweep = True
            continue
        if kind == Kind.VOTE and status == Word.CLOSED:
            casts[i, 0] = TOO_LATE
            continue
        row = comments[i]
        if row < 0:
            row = _comment(state.comment_ids, state.comments, thread, batch.comment, i)
        comment = state.comments.rows[row]
        if comment["status"] == Word.ABSENT:
            comment["status"], state.touched[row] = Word.VISIBLE.value, True
            comment["status_version"] = UNCONFIRMED
            soil(state.comments, row)
        if not has_voter:
            confirm(comment)
        if kind == Kind.COMMENT:
            _declare(state.comment_ids, state.comments, row, batch, i)
            to_sweep |= batch.status[i] == Word.DELETED and comment["status"] == Word.DELETED
        elif comment["status"] == Word.DELETED:
            casts[i, 0] = COMMENT_DELETED
            continue
        elif has_voter:
            casts[i, 0], casts[i, 1], casts[i, 2] = row, voter[0], voter[1]
            continue
        elif kind == Kind.VOTE:
            count_vote(comment, batch.vote[i], 1)
            count_vote(comment, batch.previous[i], -1)
        else:
            comment["imported_up"], comment["imported_down"] = batch.up[i], batch.down[i]
        state.touched[row] = True
        soil(state.comments, row)
    return to_sweep


@lean_kernel
def _cast_votes(state: State, batch: Batch, times: Ints, settled: int, casts: Ints) -> None:
    votes = state.votes
    for i in range(len(casts)):
        ahead = min(i + _AHEAD, len(casts) - 1)
        prefetch(votes.slots, vote_code(casts[ahead, 0], casts[ahead, 1]) & len(votes.slots) - 1)
        prefetch(state.voted, casts[ahead, 0])
        comment, voter = casts[i, 0], (casts[i, 1], casts[i, 2])
        if comment < 0:
            continue
        voted = state.voted[comment]
        row = find_vote(votes, comment, voter)
        if row < 0:
            row = add_vote(votes, comment, voter, LOWEST_VERSION)
            set_first_vote(votes, row, batch.vote[i], times[i])
            count_vote(voted, batch.vote[i], 1)
            voted["rows"] += 1
        vote = votes.table.rows[row]
        if not _wins(vote["version"], batch.versioned[i], batch.version[i]):
            casts[i, 0] = STALE_VERSION
            continue
        before = (vote["mark"] & 3) - 1
        if before != batch.vote[i]:
            count_vote(voted, before, -1)
            count_vote(voted, batch.vote[i], 1)
            if settled < time_of(votes, row) < times[i]:
                keep_change(state.history, votes, row)
            set_vote(votes, row, batch.vote[i], times[i])
        if batch.versioned[i]:
            vote["version"] = batch.version[i]
        state.touched[comment] = True
        soil(votes.table, row)


@lean_kernel
def _precedes(time: int, erased_at: int, settled: int) -> bool:
    """Whether a voter's event was sent before their erasure, and that erasure has waited for it."""
    return erased_at > settled and time <= erased_at


@lean_kernel
def _erase(erased: Votes, row: int, voter: Voter, mode: int, time: int) -> None:
    """Note an erasure. `row` is that of a later one that overtook it, or -1."""
    if row < 0:
        row = add_vote(erased, 0, voter, mode)
    erased.table.rows[row]["version"] = mode
    erased.times[row] = time << 2
    soil(erased.table, row)


@lean_kernel
def _declare(ids: Ids, comments: Table, row: int, batch: Batch, i: int) -> None:
    comment, versioned, version = comments.rows[row], batch.versioned[i], batch.version[i]
    thread, status = ids.scope[row], batch.status[i]
    if batch.parent.size[i] != ABSENT and _wins(comment["parent_version"], versioned, version):
        if batch.parent.size[i] == TOP_LEVEL:
            comment["group"] = top_group(thread)
        else:
            comment["group"] = reply_group(_comment(ids, comments, thread, batch.parent, i))
        comment["parent_version"] = version if versioned else comment["parent_version"]
    if batch.pinned[i] != UNSET and _wins(comment["pinned_version"], versioned, version):
        comment["pinned"] = batch.pinned[i]
        comment["pinned_version"] = version if versioned else comment["pinned_version"]
    if status == Word.DELETED or comment["status"] == Word.DELETED:
        comment["status"] = Word.DELETED.value
    elif status != Word.ABSENT and _wins(comment["status_version"], versioned, version):
        comment["status"] = status
        comment["status_version"] = version if versioned else comment["status_version"]


@lean_kernel
def _wins(held: int, versioned: bool, version: int) -> bool:
    return not versioned or version >= held


@lean_kernel
def _end_thread(state: State, row: int, status: int, time: int) -> None:
    thread: Records = state.threads.rows[row]
    if thread["status"] == Word.ABSENT:
        thread["erased"] = state.erased.used[0]
        if status == Word.CLOSED:
            state.closings.rows[row]["time"] = time
            soil(state.closings, row)
    thread["status"] = status
    if status == Word.DELETED:
        thread["changed"] = -1  # Until the checkpoint gives it its number.
    soil(state.threads, row)


@lean_kernel
def _thread(ids: Ids, threads: Table, texts: Texts, i: int) -> int:
    row = find_id(ids, 0, texts, i)
    if row < 0:
        row = add_id(ids, 0, texts, i)
        soil(threads, row)
    return row


@lean_kernel
def _comment(ids: Ids, comments: Table, thread: int, texts: Texts, i: int) -> int:
    row = find_id(ids, thread, texts, i)
    if row < 0:
        row = add_id(ids, thread, texts, i)
        comment = comments.rows[row]
        comment["thread"], comment["group"] = thread, top_group(thread)
        comment["parent_version"] = comment["status_version"] = comment["pinned_version"] = LOWEST_VERSION
        soil(comments, row)
    return row


@lean_kernel
def _voter(secret: tuple[int, int], texts: Texts, i: int) -> Voter:
    low, high = siphash((secret[0], ~secret[1]), texts, i)
    return low, high >> 32 & ~3

"""What each event does to the hot set."""

from betarank.columns.arrays import Ints
from betarank.columns.jit import lean_kernel, prefetch
from betarank.columns.texts import ABSENT
from betarank.events.batch import TOP_LEVEL, UNSET, Batch, Kind, Word
from betarank.state.erasures import Erasures, erase, find_erasure
from betarank.state.hot import (
    LOWEST_VERSION,
    NONE,
    UNCONFIRMED,
    HotSet,
    comment_row,
    confirm,
    count_vote,
    reply_group,
    top_group,
    touch_comment,
    touch_thread,
)
from betarank.state.votes import Casts, cast_vote, voter_of

TOO_LATE, VOTER_ERASED, COMMENT_DELETED, THREAD_DELETED = range(-2, -6, -1)
"""Outcomes of an event that has no effect. `TOO_LATE` is that of a vote on a closed thread."""

_AHEAD = 16  # Events between asking for a piece of memory and needing it.


@lean_kernel
def apply_batch(
    hot: HotSet, erasures: Erasures, casts: Casts, batch: Batch, times: Ints, settled: int, rows: Ints
) -> None:
    """Apply the events in order. There must be room for all that they could add.

    `rows[0]` has the rows of their threads, and `rows[1]` those of their comments or `NONE`. An event with
    no effect gets its outcome in place of its comment's row.
    """
    threads, comments, voter = rows[0], rows[1], (0, 0)
    for i, kind in enumerate(batch.kind):
        prefetch(hot.comments, comments[min(i + _AHEAD, len(comments) - 1)])
        if kind == Kind.SKIP:
            continue
        has_voter = kind == Kind.ERASE or (kind == Kind.VOTE and batch.voter.size[i] != ABSENT)
        erasure = NONE
        if has_voter:
            voter = voter_of(hot.thread_ids.secret, batch.voter, i)
            erasure = find_erasure(erasures, voter)
        if erasure != NONE and not _precedes(times[i], erasures.rows[erasure]["time"], settled):
            comments[i] = VOTER_ERASED
            continue
        if kind == Kind.ERASE:
            erase(erasures, erasure, voter, batch.mode[i], times[i])
            continue
        thread, status = threads[i], hot.threads[threads[i]]["status"]
        if status == Word.DELETED:
            comments[i] = THREAD_DELETED
            continue
        if kind == Kind.THREAD:
            _end_thread(hot, thread, batch.status[i], times[i], erasures.used[0])
            continue
        if kind == Kind.VOTE and status == Word.CLOSED:
            comments[i] = TOO_LATE
            continue
        row = comments[i] if comments[i] != NONE else comment_row(hot, thread, batch.comment, i)
        comment = hot.comments[row]
        if comment["status"] == Word.ABSENT:
            comment["status"], comment["status_version"] = Word.VISIBLE.value, UNCONFIRMED
        if not has_voter:
            confirm(comment)
        if kind == Kind.COMMENT:
            _declare(hot, thread, row, batch, i)
        elif comment["status"] == Word.DELETED:
            comments[i] = COMMENT_DELETED
            continue
        elif has_voter:
            cast = cast_vote(hot, casts, thread, row, voter, batch.vote[i])
            cast["version"] = batch.version[i] if batch.versioned[i] else LOWEST_VERSION
            cast["change"] = times[i] << 2 | batch.versioned[i]
        elif kind == Kind.VOTE:
            count_vote(comment, batch.vote[i], 1)
            count_vote(comment, batch.previous[i], -1)
        else:
            comment["imported_up"], comment["imported_down"] = batch.up[i], batch.down[i]
        touch_comment(hot, thread, row)


@lean_kernel
def wins(held: int, versioned: bool, version: int) -> bool:
    return not versioned or version >= held


@lean_kernel
def _precedes(time: int, erased_at: int, settled: int) -> bool:
    """Whether a voter's event was sent before their erasure, and that erasure has waited for it."""
    return erased_at > settled and time <= erased_at


@lean_kernel
def _declare(hot: HotSet, thread: int, row: int, batch: Batch, i: int) -> None:
    comment, versioned, version = hot.comments[row], batch.versioned[i], batch.version[i]
    if batch.parent.size[i] != ABSENT and wins(comment["parent_version"], versioned, version):
        if batch.parent.size[i] == TOP_LEVEL:
            comment["group"] = top_group(thread)
        else:
            comment["group"] = reply_group(comment_row(hot, thread, batch.parent, i))
        comment["parent_version"] = version if versioned else comment["parent_version"]
    if batch.pinned[i] != UNSET and wins(comment["pinned_version"], versioned, version):
        comment["pinned"] = batch.pinned[i]
        comment["pinned_version"] = version if versioned else comment["pinned_version"]
    if comment["status"] == Word.DELETED:
        return
    if batch.status[i] == Word.DELETED:
        comment["status"] = Word.DELETED.value
        hot.threads[thread]["has_chore"] |= comment["voters"] > 0
    elif batch.status[i] != Word.ABSENT and wins(comment["status_version"], versioned, version):
        comment["status"] = batch.status[i]
        comment["status_version"] = version if versioned else comment["status_version"]


@lean_kernel
def _end_thread(hot: HotSet, row: int, status: int, time: int, erasures: int) -> None:
    thread = hot.threads[row]
    if thread["status"] != status:
        if status == Word.CLOSED:
            thread["closed_at"], thread["erasures_before"] = time, erasures
        thread["status"], thread["has_chore"] = status, True
        touch_thread(hot, row)

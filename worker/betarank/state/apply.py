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
        if kind == Kind.ERASE:
            _erase(hot, erasures, batch, i, times[i], settled)
            continue
        thread, status = threads[i], hot.threads[threads[i]]["status"]
        has_voter = kind == Kind.VOTE and batch.voter.size[i] != ABSENT
        if has_voter:
            voter = voter_of(hot.keys, hot.threads[thread]["key"], batch.voter, i)
            if _is_erased(erasures, find_erasure(erasures, voter), times[i], settled):
                comments[i] = VOTER_ERASED
                continue
        if status == Word.DELETED:
            comments[i] = THREAD_DELETED
            continue
        if kind == Kind.THREAD:
            _end_thread(hot, thread, batch.status[i], times[i], erasures.used[0])
            continue
        if kind == Kind.VOTE and status == Word.CLOSED:
            closed_at = hot.threads[thread]["closed_at"]
            if times[i] >= closed_at or closed_at <= settled:  # Or else the closing has overtaken it.
                comments[i] = TOO_LATE
                continue
        row = comments[i] if comments[i] != NONE else comment_row(hot, thread, batch.comment, i)
        comment = hot.comments[row]
        if comment["status"] == Word.ABSENT:
            comment["status"], comment["status_version"] = Word.VISIBLE.value, UNCONFIRMED
        if not has_voter:
            confirm(comment)
        if kind == Kind.COMMENT:
            _declare(hot, thread, row, batch, i, times[i])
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
        elif times[i] >= comment["imported_time"]:
            comment["imported_up"], comment["imported_down"] = batch.up[i], batch.down[i]
            comment["imported_time"] = times[i]
        touch_comment(hot, thread, row)


@lean_kernel
def wins(held_version: int, held_time: int, versioned: bool, version: int, time: int) -> bool:
    """Where versions don't decide, the later event wins, even if it came by another partition and sooner."""
    return version > held_version if versioned and version != held_version else time >= held_time


@lean_kernel
def _is_erased(erasures: Erasures, row: int, time: int, settled: int) -> bool:
    """An event counts if it was sent before its voter's erasure, and that erasure has waited for it."""
    return bool(row != NONE and (erasures.rows[row]["time"] <= settled or erasures.rows[row]["time"] < time))


@lean_kernel
def _erase(hot: HotSet, erasures: Erasures, batch: Batch, i: int, time: int, settled: int) -> None:
    for key in range(len(hot.keys)):
        voter = voter_of(hot.keys, key, batch.voter, i)
        row = find_erasure(erasures, voter)
        if not _is_erased(erasures, row, time, settled):
            erase(erasures, row, voter, batch.mode[i], time)


@lean_kernel
def _declare(hot: HotSet, thread: int, row: int, batch: Batch, i: int, time: int) -> None:
    comment, versioned, version = hot.comments[row], batch.versioned[i], batch.version[i]
    parent_wins = wins(comment["parent_version"], comment["parent_time"], versioned, version, time)
    pinned_wins = wins(comment["pinned_version"], comment["pinned_time"], versioned, version, time)
    status_wins = wins(comment["status_version"], comment["status_time"], versioned, version, time)
    if batch.parent.size[i] != ABSENT and parent_wins:
        if batch.parent.size[i] == TOP_LEVEL:
            comment["group"] = top_group(thread)
        else:
            comment["group"] = reply_group(comment_row(hot, thread, batch.parent, i))
        comment["parent_version"] = version if versioned else comment["parent_version"]
        comment["parent_time"] = max(comment["parent_time"], time)
    if batch.pinned[i] != UNSET and pinned_wins:
        comment["pinned"] = batch.pinned[i]
        comment["pinned_version"] = version if versioned else comment["pinned_version"]
        comment["pinned_time"] = max(comment["pinned_time"], time)
    if comment["status"] == Word.DELETED:
        return
    if batch.status[i] == Word.DELETED:
        comment["status"] = Word.DELETED.value
        hot.threads[thread]["has_chore"] |= comment["voters"] > 0
    elif batch.status[i] != Word.ABSENT and status_wins:
        comment["status"] = batch.status[i]
        comment["status_version"] = version if versioned else comment["status_version"]
        comment["status_time"] = max(comment["status_time"], time)


@lean_kernel
def _end_thread(hot: HotSet, row: int, status: int, time: int, erasures: int) -> None:
    thread = hot.threads[row]
    if thread["status"] != status:
        if status == Word.CLOSED:
            thread["closed_at"], thread["erasures_before"] = time, erasures
        thread["status"], thread["has_chore"] = status, True
        touch_thread(hot, row)

"""What each kind of event does to the threads in memory, and to the roster of erased and banned voters."""

from betarank.columns.arrays import Ints
from betarank.columns.jit import lean_kernel, prefetch
from betarank.columns.texts import ABSENT
from betarank.events.batch import TOP_LEVEL, UNSET, Batch, Kind, Word
from betarank.state.bans import is_banned, set_status
from betarank.state.entries import FORCED, MUTED, TIME_SHIFT, VERSIONED, Casts, cast_vote, voter_of
from betarank.state.group_numbers import reply_group, top_group
from betarank.state.hot import (
    LOWEST_VERSION,
    NONE,
    UNCONFIRMED,
    HotSet,
    comment_row,
    confirm,
    count_vote,
    touch_comment,
    touch_thread,
)
from betarank.state.roster import WAITING, Roster, add_row, changing, find_erasure
from betarank.state.stamps import Stamp, stamp_of, version_after, wins

TOO_LATE, VOTER_ERASED, COMMENT_DELETED, THREAD_DELETED = range(-2, -6, -1)
"""Outcomes of an event that has no effect. `TOO_LATE` is that of a vote on a closed thread."""

_AHEAD = 16  # How many events ahead a comment is prefetched into the CPU's cache.


@lean_kernel
def apply_batch(
    hot: HotSet,
    roster: Roster,
    casts: Casts,
    batch: Batch,
    times: Ints,
    settled: int,
    horizon: int,
    rows: Ints,
) -> None:
    """Apply the events in order. The arrays must have room for all that the events could add.

    `times` has each event's time. `rows[0]` has the row of each event's thread, and `rows[1]` that of its
    comment, or `NONE` if it has yet to be looked up or added. For an event with no effect, `rows[1]` gets the
    outcome instead. `settled` is as in `Head`, and `horizon` as in `RosterWalk`.
    """
    threads, comments, voter = rows[0], rows[1], (0, 0)
    for i, kind in enumerate(batch.kind):
        prefetch(hot.comments, comments[min(i + _AHEAD, len(comments) - 1)])
        if kind == Kind.SKIP:
            continue
        stamp = stamp_of(times[i], batch.version[i], batch.versioned[i], batch.force[i] == 1)
        if kind >= Kind.ERASE:
            _apply_to_voter(hot, roster, batch, i, stamp, settled, horizon)
            continue
        thread, status = threads[i], hot.threads[threads[i]]["status"]
        has_voter = kind == Kind.VOTE and batch.voter.size[i] != ABSENT
        if has_voter:
            voter = voter_of(hot.keys, hot.threads[thread]["key"], batch.voter, i)
            if _is_erased(roster, find_erasure(roster, voter), times[i], settled):
                comments[i] = VOTER_ERASED
                continue
        if status == Word.DELETED:
            comments[i] = THREAD_DELETED
            continue
        if kind == Kind.THREAD:
            _set_thread_status(hot, thread, batch.status[i], stamp)
            continue
        if kind == Kind.VOTE and status == Word.CLOSED:
            closed_at = hot.threads[thread]["closed_at"]
            # A vote that was sent before the closing still counts, until the closing has settled.
            if times[i] >= closed_at or closed_at <= settled:
                comments[i] = TOO_LATE
                continue
        row = comments[i] if comments[i] != NONE else comment_row(hot, thread, batch.comment, i)
        comment = hot.comments[row]
        if comment["status"] == Word.ABSENT:
            comment["status"], comment["status_version"] = Word.VISIBLE.value, UNCONFIRMED
        if not has_voter:
            confirm(comment)
        if kind == Kind.COMMENT:
            _declare(hot, thread, row, batch, i, stamp)
        elif comment["status"] == Word.DELETED:
            comments[i] = COMMENT_DELETED
            continue
        elif has_voter:
            # Whether the voter has voted here before is found out at the checkpoint, in revotes.py.
            flags = MUTED * is_banned(roster, voter, max(times[i], settled)) | FORCED * stamp.forced
            change = times[i] << TIME_SHIFT | flags | VERSIONED * stamp.versioned
            cast_vote(hot, casts, thread, row, voter, batch.vote[i], stamp.version, change)
        elif kind == Kind.VOTE:
            # With no voter, the event itself says which vote it replaces.
            count_vote(comment, batch.vote[i], 1)
            count_vote(comment, batch.previous[i], -1)
        elif times[i] >= comment["imported_time"]:
            comment["imported_up"], comment["imported_down"] = batch.up[i], batch.down[i]
            comment["imported_time"] = times[i]
        touch_comment(hot, thread, row)


@lean_kernel
def _is_erased(roster: Roster, row: int, time: int, settled: int) -> bool:
    """Whether the erasure in this row, if there is one, drops an event with this time.

    An event that was sent before the erasure may arrive after it. It still counts until the erasure has
    settled.
    """
    return bool(row != NONE and (roster.rows[row]["time"] <= settled or roster.rows[row]["time"] < time))


@lean_kernel
def _apply_to_voter(
    hot: HotSet, roster: Roster, batch: Batch, i: int, stamp: Stamp, settled: int, horizon: int
) -> None:
    """Note an erasure or a status in the roster, once for each key that voters' ids are hashed with."""
    for key in range(len(hot.keys)):
        voter = voter_of(hot.keys, key, batch.voter, i)
        row = find_erasure(roster, voter)
        if _is_erased(roster, row, stamp.time, settled):
            continue
        if batch.kind[i] == Kind.VOTER:
            set_status(roster, voter, batch.status[i], stamp, horizon)
        else:  # If the voter has an erasure already, that was sent later and arrived first: replace it.
            erasure = changing(roster, add_row(roster, voter, batch.mode[i]) if row == NONE else row)
            erasure["word"], erasure["time"], erasure["stage"] = batch.mode[i], stamp.time, WAITING


@lean_kernel
def _declare(hot: HotSet, thread: int, row: int, batch: Batch, i: int, stamp: Stamp) -> None:
    """Apply a `comment` event. Its parent, its pin and its status each win or lose by their own version."""
    comment = hot.comments[row]
    if batch.parent.size[i] != ABSENT and wins(stamp, comment["parent_version"], comment["parent_time"]):
        if batch.parent.size[i] == TOP_LEVEL:
            comment["group"] = top_group(thread)
        else:
            comment["group"] = reply_group(comment_row(hot, thread, batch.parent, i))
        comment["parent_version"] = version_after(stamp, comment["parent_version"])
        comment["parent_time"] = max(comment["parent_time"], stamp.time)
    if batch.pinned[i] != UNSET and wins(stamp, comment["pinned_version"], comment["pinned_time"]):
        comment["pinned"] = batch.pinned[i]
        comment["pinned_version"] = version_after(stamp, comment["pinned_version"])
        comment["pinned_time"] = max(comment["pinned_time"], stamp.time)
    if batch.created[i] != UNSET and (stamp.forced or batch.created[i] < comment["created"]):
        comment["created"] = batch.created[i]
    if comment["status"] == Word.DELETED:
        return
    if batch.status[i] == Word.DELETED:
        comment["status"] = Word.DELETED.value
        hot.threads[thread]["has_chore"] |= comment["voters"] > 0
    elif batch.status[i] != Word.ABSENT and wins(stamp, comment["status_version"], comment["status_time"]):
        comment["status"] = batch.status[i]
        comment["status_version"] = version_after(stamp, comment["status_version"])
        comment["status_time"] = max(comment["status_time"], stamp.time)


@lean_kernel
def _set_thread_status(hot: HotSet, row: int, status: int, stamp: Stamp) -> None:
    """Hide or show a thread, which goes by versions; or close or delete it, which is final."""
    thread = hot.threads[row]
    if status <= Word.HIDDEN:
        version, hidden = thread["hidden_version"] ^ LOWEST_VERSION, status == Word.HIDDEN
        if wins(stamp, version, thread["hidden_time"]):
            thread["toggles"] ^= hidden != thread["hidden"]
            thread["hidden"], thread["hidden_time"] = hidden, max(thread["hidden_time"], stamp.time)
            thread["hidden_version"] = version_after(stamp, version) ^ LOWEST_VERSION
            touch_thread(hot, row)
    elif thread["status"] != status:
        if status == Word.CLOSED:
            thread["closed_at"], thread["closes"] = stamp.time, True
        thread["status"], thread["has_chore"] = status, True
        touch_thread(hot, row)

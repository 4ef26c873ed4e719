"""Sweeping: going through threads' stored votes, a bounded number at a time.

A sweep removes the entries of erased voters and of deleted comments. It mutes those of banned voters, and
unmutes those of voters who were let back.

A thread's runs are swept from the newest to the oldest. So if one step can't take them all, the tallies
meanwhile show a vote that the voter once had, and never one that they didn't. A *cursor* is the number of the
thread's runs that are left. It stays right through merges, which only move entries towards the oldest run.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Bytes, Ints, Records, fitting
from betarank.columns.jit import lean_kernel
from betarank.events.batch import Word
from betarank.state.bans import is_banned
from betarank.state.cache import Cache
from betarank.state.entries import (
    MUTED,
    NO_VOTE,
    TIME_SHIFT,
    Entries,
    count_entry,
    vote_before,
    voter_in,
    weight_of,
)
from betarank.state.hot import NONE, UNCONFIRMED, HotSet, confirm, touch_comment
from betarank.state.manifests import OF_VOTERS, Manifests
from betarank.state.recent import all_comments
from betarank.state.roster import SWEEPING, Roster, find_erasure
from betarank.state.runs import delete_runs
from betarank.state.voter_runs import read_entries, write_entries

# Entries that one step reads, and may have to rewrite: 16 MiB.
STEP_ENTRIES = 2**19
# Threads that one step of any walk looks at.
STEP_THREADS = 2**12

# What a step has to do to an entry, as bits.
_REMOVE, _TOGGLE = 1, 2


class Swept(NamedTuple):
    done: int
    """How many of the first threads are finished."""
    cursor: int | None
    """Where to go on in the next thread, or None for its start."""


def sweep(
    cache: Cache,
    roster: Roster,
    horizon: int,
    manifests: Manifests,
    cursor: int | None,
    share: float,
    *,
    deleted: bool,
) -> Swept:
    """Sweep as many of the first threads as one step may. Nothing may be dirty, and a flush must follow.

    `cursor` is where to go on in the first thread. A thread is loaded only if the roster asks for a change in
    it. With `deleted` all are loaded, because only then does it show which of their comments are deleted.
    """
    changelog, ids = cache.changelog, manifests.ids

    # 1. Read the entries, and find those that have to change.
    taken, swept = _next_runs(manifests, cursor, share * STEP_ENTRIES)
    runs = manifests.runs.take(taken)
    in_runs, own = read_entries(changelog, ids, runs), Entries.of(manifests.entries)
    entries, owner = Entries(in_runs.rows, runs["owner"][in_runs.owner]).followed_by(own)
    todo = np.zeros(len(entries), np.uint8)
    _survey(roster, entries, owner, _ban_times(manifests.threads, changelog.head.settled, horizon), todo)

    # 2. Load their threads. If not all fit in memory, the step ends before the first that doesn't.
    affected = np.full(len(ids), deleted)
    affected[owner[todo > 0]] = True
    chosen = np.flatnonzero(affected[: swept.done + 1])
    threads = cache.hold([ids[each] for each in chosen.tolist()])
    if len(threads) < len(chosen):
        swept, chosen = Swept(int(chosen[len(threads)]), None), chosen[: len(threads)]

    # 3. Correct the tallies.
    places = np.full((len(ids), 2), NONE)
    comments, places[chosen, 1] = all_comments(cache.hot, threads)
    places[chosen, 0] = threads
    _carry_out(cache.hot, roster, entries, owner, places, comments, todo)

    # 4. Stage the runs and manifests whose entries have changed.
    if todo.any():
        count, keep = len(in_runs.rows), todo & _REMOVE == 0
        changed = np.unique(in_runs.owner[todo[:count] > 0])
        kept = Entries(entries[:count], in_runs.owner).where(keep[:count])
        manifests = _rewrite_runs(cache, manifests, taken, kept, changed)
        own = Entries(entries[count:], own.owner).where(keep[count:])
        manifests._replace(entries=own.packed(len(ids))).take(chosen).write(changelog)
    return swept


def _ban_times(threads: Records, settled: int, horizon: int) -> Ints:
    """For each thread, the time at which a voter must have been banned for their votes to be muted.

    That is the settled time for an open thread, and the moment before its closing for a closed one. It is -1
    once the horizon has passed the closing, as the thread's totals are then final.
    """
    before_closing = np.where(threads["closed_at"] > horizon, threads["closed_at"] - 1, -1)
    return np.where(threads["status"] == Word.ABSENT, settled, np.minimum(before_closing, settled))


def _next_runs(manifests: Manifests, cursor: int | None, entries_max: float) -> tuple[Ints, Swept]:
    """The indices of the runs that this step takes, in order, and how far that gets."""
    owner, left = manifests.runs["owner"], np.flatnonzero(manifests.runs["kind"] == OF_VOTERS)
    if cursor is not None:
        left = left[(owner[left] > 0) | (np.arange(len(left)) < cursor)]
    left = left[np.lexsort((-left, owner[left]))]
    count = fitting(manifests.runs["count"][left], entries_max)
    if count == len(left):
        return np.sort(left), Swept(len(manifests.ids), None)
    done = int(owner[left[count]])
    return np.sort(left[:count]), Swept(done, int(np.count_nonzero(owner[left[count:]] == done)))


def _rewrite_runs(cache: Cache, manifests: Manifests, taken: Ints, kept: Entries, changed: Ints) -> Manifests:
    """Stage the `changed` runs with only their `kept` entries, and delete those that are left empty.

    `changed` and the owners of `kept` are indices into `taken`, which has indices into the manifests' runs.
    """
    runs, packed = manifests.runs.copy(), kept.packed(len(taken))
    emptied, rewritten = changed[packed.size[changed] == 0], changed[packed.size[changed] > 0]
    delete_runs(cache.changelog, manifests.ids, runs.take(taken[emptied]))
    again = runs.take(taken[rewritten])
    write_entries(cache.changelog, manifests.ids, again, packed.take(rewritten), again=True)
    runs[taken[rewritten]] = again
    return manifests._replace(runs=np.delete(runs, taken[emptied]))


@lean_kernel
def _survey(roster: Roster, entries: Records, owner: Ints, ban_times: Ints, todo: Bytes) -> None:
    """Note in `todo` what the roster asks for each entry: removal, or a change of whether it is muted."""
    for at, entry in enumerate(entries):
        erasure, time = find_erasure(roster, voter_in(entry)), ban_times[owner[at]]
        if erasure != NONE:
            # A ban that was sent after the erasure has no effect, even if it arrived first.
            time = min(time, roster.rows[erasure]["time"])
            todo[at] = _REMOVE * (roster.rows[erasure]["stage"] == SWEEPING)
        if time >= 0 and is_banned(roster, voter_in(entry), time) != (entry["change"] & MUTED > 0):
            todo[at] |= _TOGGLE


@lean_kernel
def _carry_out(
    hot: HotSet, roster: Roster, entries: Records, owner: Ints, places: Ints, comments: Ints, todo: Bytes
) -> None:
    """Correct the tallies for `todo`, and leave in it what was done. Deleted comments' entries go too.

    For each owner, `places` has the thread's row, or `NONE` to pass it over, and the index in `comments` at
    which its comments' rows begin.
    """
    for at, entry in enumerate(entries):
        thread_row = places[owner[at], 0]
        if thread_row == NONE:
            todo[at] = 0
            continue
        row = comments[places[owner[at], 1] + entry["comment"]]
        thread, comment, is_erased = hot.threads[thread_row], hot.comments[row], todo[at] & _REMOVE
        if todo[at] & _TOGGLE:
            count_entry(comment, entry, 1 if entry["change"] & MUTED else -1)
            entry["change"] ^= MUTED
        if is_erased or comment["status"] == Word.DELETED:
            todo[at], is_first = _REMOVE, vote_before(entry) == NO_VOTE
            comment["voters"] -= is_first
            thread["voter_records"] -= is_first
        if is_erased:
            erasure = find_erasure(roster, voter_in(entry))
            _undo(thread, comment, entry, roster.rows[erasure], erasure)
        if todo[at]:
            touch_comment(hot, thread_row, row)


@lean_kernel
def _undo(thread: Records, comment: Records, entry: Records, erasure: Records, number: int) -> None:
    """Take an erased voter's entry out of the tally if it was sent after the erasure, or is retracted.

    A retraction leaves the totals of a thread that had closed by then. `number` is the erasure's row.
    """
    came_after = entry["change"] >> TIME_SHIFT > erasure["time"]
    # If an erasure and a closing have the same time, the closing counts as first. Those from release 0.1.0
    # have no times, and go by the order of their arrival.
    came_first = erasure["time"] < thread["closed_at"] or (
        erasure["time"] == 0 and number < thread["erasures_before"]
    )
    was_open = thread["status"] == Word.ABSENT or came_first
    if came_after or (was_open and erasure["word"] == Word.RETRACT):
        count_entry(comment, entry, -weight_of(int(entry["change"])))
    if not came_after:
        confirm(comment)
    elif not comment["voters"] and comment["status_version"] == UNCONFIRMED:
        # The comment was known only from votes that were sent after their voters' erasures.
        comment["status"] = Word.ABSENT.value

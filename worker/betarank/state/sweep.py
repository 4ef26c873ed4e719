"""Removing the entries of erased voters and of deleted comments from runs, a bounded piece at a time.

A thread's runs are swept from the newest to the oldest. So if one step can't take them all, the tallies in
between show votes that the voter once had. A cursor is the count of runs that are left. It stays right
through merges, as those only move entries towards the oldest run's place.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Ints, Records, fitting
from betarank.columns.jit import lean_kernel
from betarank.events.batch import Word
from betarank.state.cache import Cache
from betarank.state.erasures import SWEEPING, Erasures, find_erasure
from betarank.state.hot import NONE, UNCONFIRMED, HotSet, confirm, count_vote, touch_comment
from betarank.state.manifests import OF_VOTERS, Manifests
from betarank.state.recent import all_comments
from betarank.state.runs import delete_runs
from betarank.state.voter_runs import read_entries, write_entries
from betarank.state.votes import NO_VOTE, Entries, vote_before, vote_of

# Entries that one step reads, and may have to rewrite: 16 MiB.
STEP_ENTRIES = 2**19
# Threads that one step of any walk looks at.
STEP_THREADS = 2**12


class Swept(NamedTuple):
    done: int
    """The threads that are finished."""
    cursor: int | None
    """Where to go on in the next thread, or None for its start."""


def sweep(
    cache: Cache, erasures: Erasures, ids: list[bytes], cursor: int | None, share: float, *, deleted: bool
) -> Swept:
    """One step over the first of these threads. Nothing may be dirty, and a flush must follow.

    Only threads with an erased voter are loaded, unless they are known to have `deleted` comments.
    """
    changelog, manifests = cache.changelog, Manifests.read(cache.changelog, ids)
    taken, swept = _next_runs(manifests, cursor, share * STEP_ENTRIES)
    runs = manifests.runs.take(taken)
    in_runs, own = read_entries(changelog, ids, runs), Entries.of(manifests.entries)
    both = (in_runs.rows, runs["owner"][in_runs.owner]), (own.rows, own.owner)

    affected = np.full(len(ids), deleted)
    for rows, owner in both:
        _flag_erased(erasures, rows, owner, affected)
    chosen = np.flatnonzero(affected[: swept.done + 1])
    threads = cache.hold([ids[each] for each in chosen.tolist()])
    if len(threads) < len(chosen):
        swept, chosen = Swept(int(chosen[len(threads)]), None), chosen[: len(threads)]

    places = np.full((len(ids), 2), NONE)
    comments, places[chosen, 1] = all_comments(cache.hot, threads)
    places[chosen, 0] = threads
    keep_in_runs, keep_own = np.ones(len(in_runs.rows), np.bool_), np.ones(len(own.rows), np.bool_)
    for (rows, owner), keep in zip(both, (keep_in_runs, keep_own), strict=True):
        _remove(cache.hot, erasures, rows, owner, places, comments, keep)

    if not (keep_in_runs.all() and keep_own.all()):
        shrunk = np.unique(in_runs.owner[~keep_in_runs])
        manifests = _rewrite_runs(cache, manifests, taken, in_runs.where(keep_in_runs), shrunk)
        manifests._replace(entries=own.where(keep_own).packed(len(ids))).take(chosen).write(changelog)
    return swept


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


def _rewrite_runs(cache: Cache, manifests: Manifests, taken: Ints, kept: Entries, shrunk: Ints) -> Manifests:
    """The owners of `kept`, and `shrunk`, are indices into `taken`."""
    runs, packed = manifests.runs.copy(), kept.packed(len(taken))
    emptied, rewritten = shrunk[packed.size[shrunk] == 0], shrunk[packed.size[shrunk] > 0]
    delete_runs(cache.changelog, manifests.ids, runs.take(taken[emptied]))
    again = runs.take(taken[rewritten])
    write_entries(cache.changelog, manifests.ids, again, packed.take(rewritten), again=True)
    runs[taken[rewritten]] = again
    return manifests._replace(runs=np.delete(runs, taken[emptied]))


@lean_kernel
def _erasure_of(erasures: Erasures, entry: Records) -> int:
    row = find_erasure(erasures, (entry["voter"], np.int64(entry["mark"] & ~3)))  # type: ignore[arg-type]
    return row if row != NONE and erasures.rows[row]["stage"] == SWEEPING else NONE


@lean_kernel
def _flag_erased(erasures: Erasures, entries: Records, owner: Ints, affected: Flags) -> None:
    for at in range(len(entries)):
        if _erasure_of(erasures, entries[at]) != NONE:
            affected[owner[at]] = True


@lean_kernel
def _remove(
    hot: HotSet, erasures: Erasures, entries: Records, owner: Ints, places: Ints, comments: Ints, keep: Flags
) -> None:
    """`places` has each owner's row, or `NONE` to pass it over, and where its rows begin in `comments`."""
    for at, entry in enumerate(entries):
        thread_row = places[owner[at], 0]
        if thread_row == NONE:
            continue
        row, erasure = comments[places[owner[at], 1] + entry["comment"]], _erasure_of(erasures, entry)
        thread, comment = hot.threads[thread_row], hot.comments[row]
        if erasure == NONE and comment["status"] != Word.DELETED:
            continue
        keep[at], is_first = False, vote_before(entry) == NO_VOTE
        comment["voters"] -= is_first
        thread["voter_records"] -= is_first
        touch_comment(hot, thread_row, row)
        if erasure != NONE:
            _undo(thread, comment, entry, erasures.rows[erasure], erasure)


@lean_kernel
def _undo(thread: Records, comment: Records, entry: Records, erasure: Records, number: int) -> None:
    """Take back a change that came after its voter's erasure, or that the erasure retracts."""
    came_after = entry["change"] >> 2 > erasure["time"]
    # An erasure comes after a closing of its own time. Events with no time go by their arrival.
    came_first = erasure["time"] < thread["closed_at"] or (
        erasure["time"] == 0 and number < thread["erasures_before"]
    )
    was_open = thread["status"] == Word.ABSENT or came_first
    if came_after or (was_open and erasure["mode"] == Word.RETRACT):
        count_vote(comment, vote_of(entry), -1)
        count_vote(comment, vote_before(entry), 1)
    if not came_after:
        confirm(comment)
    elif not comment["voters"] and comment["status_version"] == UNCONFIRMED:
        comment["status"] = Word.ABSENT.value  # Only votes that came after their voters' erasures told of it.

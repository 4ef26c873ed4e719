"""Finding out which of a checkpoint's votes replace an earlier one, and correcting the tallies.

No thread's voters are loaded for this. Each vote asks the filter of each run, and reads a part of the run
only if it may be there.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Ints, Records, fitting, numbered
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.state.bloom import BLOCK_BYTES, block_of, may_hold
from betarank.state.changelog import Changelog
from betarank.state.hot import count_vote
from betarank.state.keys import FILTER, VOTERS
from betarank.state.manifests import OF_VOTERS, Manifests
from betarank.state.runs import filter_records, keys_of
from betarank.state.stamps import Stamp, version_after, wins
from betarank.state.voter_runs import FILTER_BLOCKS, blocks_of, part_of
from betarank.state.votes import (
    ENTRY,
    FORCED,
    MUTED,
    NO_VOTE,
    SLOT_BITS,
    TIME_SHIFT,
    Entries,
    by_slot,
    count_entry,
    last_of_vote,
    vote_of,
    weight_of,
)

# Look-ups made at once, each of which may need 24 bytes; and the records of 4 to 8 KiB read at once.
_LOOKUPS_AT_ONCE, _RECORDS_AT_ONCE = 2**19, 256


class Counted(NamedTuple):
    entries: Entries
    """The changes to store, by thread and slot."""
    first_votes: Ints
    """For each thread, how many of those are a voter's first on a comment."""
    stale: int
    """Votes that lost to a higher version, or to a later vote."""
    last_change: int
    """The latest event time of a vote that replaced another."""


def count_revotes(changelog: Changelog, manifests: Manifests, comments: Records, casts: Entries) -> Counted:
    """`casts` are in the order of their arrival, and their owners are indices into `manifests`."""
    rows, keys = by_slot(casts)
    held = np.zeros((len(rows), 2), np.int64)
    _search_runs(changelog, manifests, rows, keys, held)
    if manifests.entries.size.any():
        own = Entries.of(manifests.entries).packed(len(manifests.ids))  # The copy is aligned.
        _note_held(own.data.view(ENTRY), own, keys >> SLOT_BITS, rows, np.arange(len(rows)), held)
    entries, first_votes = np.empty(len(rows), ENTRY), np.zeros(len(manifests.ids), np.int64)
    count, stale, last_change = _resolve(comments, rows, keys, held, entries, first_votes)
    return Counted(Entries(entries[:count], keys[:count] >> SLOT_BITS), first_votes, stale, last_change)


def _search_runs(changelog: Changelog, manifests: Manifests, casts: Records, keys: Ints, held: Ints) -> None:
    """Note what the runs hold for each cast. They are read oldest first, so the newest entry stays."""
    ids, runs = manifests.ids, manifests.runs_of(OF_VOTERS)
    if not len(runs):
        return
    filters = _filters_to_ask(runs, keys)
    while filters.shape[1]:
        count = fitting((filters[3] - filters[2])[:_RECORDS_AT_ONCE], _LOOKUPS_AT_ONCE)
        asked, filters = filters[:, :count].copy(), filters[:, count:]
        records, _ = changelog.read(keys_of(FILTER, ids, runs, asked[0], asked[1]))
        passed = np.empty(((asked[3] - asked[2]).sum(), 3), np.int64)
        passed = passed[: _ask(records.data.view(np.uint32), records, asked, runs, casts, passed)]
        cast, run, part = passed.T.copy()
        is_first = np.diff(run << 32 | part, prepend=-1) != 0
        firsts, record = np.append(np.flatnonzero(is_first), len(cast)), is_first.cumsum() - 1
        for start in range(0, len(firsts) - 1, _RECORDS_AT_ONCE):
            bounds = firsts[start : start + _RECORDS_AT_ONCE + 1]
            parts, _ = changelog.read(keys_of(VOTERS, ids, runs, run[bounds[:-1]], part[bounds[:-1]]))
            some = slice(bounds[0], bounds[-1])
            _note_held(parts.data.view(ENTRY), parts, record[some] - start, casts, cast[some], held)


def _filters_to_ask(runs: Records, keys: Ints) -> Ints:
    """Five rows: a run, the number of a record of its filter, the range of casts there, and its blocks."""
    run, number = numbered(filter_records(runs))
    blocks, first_key = blocks_of(runs)[run], runs["owner"][run] << SLOT_BITS
    # The least slot that falls in a block or after it.
    start, end = (
        keys.searchsorted(first_key - (-np.minimum(n * FILTER_BLOCKS, blocks) << SLOT_BITS) // blocks)
        for n in (number, number + 1)
    )
    return np.array([run, number, start, end, blocks]).compress(start < end, axis=1)


@lean_kernel
def _ask(words: Records, records: Texts, asked: Ints, runs: Records, casts: Records, passed: Ints) -> int:
    """List the cast, the run and its part for each look-up that passes a filter, and count them."""
    count = 0
    for at in range(len(records.size)):
        run, blocks = asked[0, at], asked[4, at]
        first_block = records.start[at] // BLOCK_BYTES - asked[1, at] * FILTER_BLOCKS
        for cast in range(asked[2, at], asked[3, at]):
            if may_hold(words, first_block + block_of(casts[cast], blocks), casts[cast]):
                passed[count, 0], passed[count, 1] = cast, run
                passed[count, 2], count = part_of(casts[cast], runs[run]), count + 1
    return count


@lean_kernel
def _note_held(entries: Records, spans: Texts, span: Ints, casts: Records, cast: Ints, held: Ints) -> None:
    """Look for the vote of `casts[cast[i]]` among the entries of `spans[span[i]]`, for each i."""
    for at in range(len(cast)):
        start = spans.start[span[at]] // entries.itemsize
        end = start + spans.size[span[at]] // entries.itemsize
        row = last_of_vote(entries, start, end, casts[cast[at]])
        if row >= 0:
            _hold(held[cast[at]], entries[row])


@lean_kernel
def _hold(held: Ints, entry: Records) -> None:
    """A vote that is held is its version, and then its `change` with the vote itself, above a bit of 1."""
    held[0], held[1] = entry["version"], (entry["change"] & ~3 | entry["voter_rest"] & 3) << 1 | 1


@lean_kernel
def _resolve(
    comments: Records, casts: Records, keys: Ints, held: Ints, out: Records, first_votes: Ints
) -> tuple[int, int, int]:
    """Write an entry, and its key, for each cast that changes anything.

    Returns their count, and `Counted.stale` and `Counted.last_change`.
    """
    count = slot_start = stale = last_change = 0
    for at, cast in enumerate(casts):
        if keys[at] != keys[slot_start]:
            slot_start = count
        earlier = last_of_vote(out, slot_start, count, cast)
        if earlier >= 0:
            _hold(held[at], out[earlier])
        entry = out[count]
        entry["voter"], entry["voter_rest"], entry["comment"] = (
            cast["voter"],
            cast["voter_rest"],
            cast["comment"],
        )
        entry["version"], entry["change"] = cast["version"], cast["change"] & ~3 | NO_VOTE + 1
        if held[at, 1]:
            comment, held_version, held_change = comments[cast["row"]], held[at, 0], held[at, 1] >> 1
            comment["voters"] -= 1
            count_vote(comment, vote_of(cast), -weight_of(cast["change"]))  # It was not the first after all.
            if not _replace(entry, cast["change"], held_version, held_change):
                stale += 1
                continue
            if (
                entry["version"] == held_version
                and entry["change"] & ~3 | entry["voter_rest"] & 3 == held_change
            ):
                continue
            count_entry(comment, entry, weight_of(entry["change"]))
            last_change = max(last_change, entry["change"] >> TIME_SHIFT)
        else:
            first_votes[keys[at] >> SLOT_BITS] += 1
        keys[count], count = keys[at], count + 1
    return count, stale, last_change


@lean_kernel
def _replace(entry: Records, cast_change: int, held_version: int, held_change: int) -> bool:
    """Make a cast's entry a change of the vote that is held. Returns whether it wins.

    It is muted if that vote is, so that a walk for a ban finds all changes of a vote alike.
    """
    versioned, forced = cast_change & 1 == 1, cast_change & FORCED > 0
    stamp = Stamp(cast_change >> TIME_SHIFT, int(entry["version"]), versioned, forced)
    held_time, before = held_change >> TIME_SHIFT, (held_change & 3) - 1
    if not wins(stamp, held_version, held_time) or (held_change & FORCED and stamp.time < held_time):
        return False
    entry["version"] = version_after(stamp, held_version)
    # A repeat that is forced or has no version is kept for its time: an earlier change may be on its way.
    if vote_of(entry) == before and stamp.versioned and not stamp.forced:
        entry["change"] = held_change
    else:
        flags = held_change & MUTED | cast_change & FORCED
        entry["change"] = max(stamp.time, held_time) << TIME_SHIFT | flags | before + 1
    return True

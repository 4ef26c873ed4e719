"""Finding the votes of a checkpoint that replace an earlier vote, and correcting the tallies.

`apply` has counted every vote as its voter's first on the comment. An earlier vote may be in one of the
thread's runs, in its manifest, or among this checkpoint's own votes, and they are searched in that order. No
run is read whole: a vote asks each run's Bloom filter, and reads one part only if the filter says yes.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Ints, Records, fitting
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.state.bloom import BLOCK_BYTES, block_of, may_hold
from betarank.state.changelog import Changelog
from betarank.state.entries import (
    ENTRY,
    FORCED,
    MUTED,
    NO_VOTE,
    SLOT_BITS,
    TIME_SHIFT,
    VERSIONED,
    VOTE_MASK,
    Entries,
    count_entry,
    last_of_vote,
    vote_of,
    weight_of,
    with_vote,
)
from betarank.state.entry_order import by_slot
from betarank.state.hot import count_vote
from betarank.state.manifests import OF_VOTERS, Manifests
from betarank.state.record_keys import FILTER, VOTERS
from betarank.state.runs import keys_of
from betarank.state.stamps import Stamp, version_after, wins
from betarank.state.voter_runs import FILTER_BLOCKS, blocks_of, part_of

# The look-ups that are made at once, at 24 bytes each; and the records of 4 to 8 KiB that are read at once.
_LOOKUPS_AT_ONCE, _RECORDS_AT_ONCE = 2**19, 256

_HELD = np.dtype([("found", "?"), ("vote", "i1"), ("version", "i8"), ("change", "i8")], align=True)
"""The newest entry that has been found for a cast's voter and comment."""

_PIECE = np.dtype([(name, "i8") for name in ("run", "number", "blocks", "start", "end")])
"""One record of the filter of a run that has `blocks` in all, and the range of casts that fall in it."""


class Counted(NamedTuple):
    entries: Entries
    """The changes to store, by thread and slot."""
    first_votes: Ints
    """For each thread, how many of those are a voter's first vote on a comment."""
    stale: int
    """How many votes lost to a higher version, or to a later vote."""
    last_change: int
    """The latest event time of a vote that replaced another."""


def count_revotes(changelog: Changelog, manifests: Manifests, comments: Records, casts: Entries) -> Counted:
    """Correct the tallies in `comments`, and turn the casts into the entries to store.

    `casts` are in the order of their arrival, and their owners are indices into `manifests`.
    """
    rows, keys = by_slot(casts)
    held = np.zeros(len(rows), _HELD)
    _search_runs(changelog, manifests, rows, keys, held)
    if len(own_bytes := manifests.entries.concatenated()):  # The copy is aligned, as kernels need.
        own = Texts.cut(own_bytes, manifests.entries.size)
        _note_held(own_bytes.view(ENTRY), own, keys >> SLOT_BITS, rows, np.arange(len(rows)), held)
    entries, first_votes = np.empty(len(rows), ENTRY), np.zeros(len(manifests.ids), np.int64)
    count, stale, last_change = _resolve(comments, rows, keys, held, entries, first_votes)
    return Counted(Entries(entries[:count], keys[:count] >> SLOT_BITS), first_votes, stale, last_change)


def _search_runs(
    changelog: Changelog, manifests: Manifests, casts: Records, keys: Ints, held: Records
) -> None:
    """Note what the runs hold for each cast. Older runs are read first, so the newest entry is noted last."""
    ids, runs = manifests.ids, manifests.runs_of(OF_VOTERS)
    if not len(runs):
        return
    blocks = blocks_of(runs)
    pieces = np.empty(blocks.sum() // FILTER_BLOCKS + len(runs), _PIECE)
    pieces = pieces[: _list_pieces(runs, blocks, keys, keys.searchsorted(runs["owner"] << SLOT_BITS), pieces)]
    while len(pieces):
        lookups = pieces["end"][:_RECORDS_AT_ONCE] - pieces["start"][:_RECORDS_AT_ONCE]
        count = fitting(lookups, _LOOKUPS_AT_ONCE)
        asked, pieces = pieces[:count], pieces[count:]
        records, _ = changelog.read(keys_of(FILTER, ids, runs, asked["run"], asked["number"]))
        passed = np.empty((lookups[:count].sum(), 3), np.int64)
        if passes := _ask(records.data.view(np.uint32), records, asked, runs, casts, passed):
            _search_parts(changelog, ids, runs, casts, passed[:passes], held)


def _search_parts(
    changelog: Changelog, ids: list[bytes], runs: Records, casts: Records, passed: Ints, held: Records
) -> None:
    """Read each part that `_ask` listed once, and note what it holds for the casts that passed its filter."""
    cast, run, part = passed.T.copy()
    is_first = np.ones(len(cast), np.bool_)
    is_first[1:] = (run[1:] != run[:-1]) | (part[1:] != part[:-1])
    firsts, record = np.append(is_first.nonzero(), len(cast)), is_first.cumsum() - 1
    for start in range(0, len(firsts) - 1, _RECORDS_AT_ONCE):
        bounds = firsts[start : start + _RECORDS_AT_ONCE + 1]
        parts, _ = changelog.read(keys_of(VOTERS, ids, runs, run[bounds[:-1]], part[bounds[:-1]]))
        some = slice(bounds[0], bounds[-1])
        _note_held(parts.data.view(ENTRY), parts, record[some] - start, casts, cast[some], held)


@lean_kernel
def _list_pieces(runs: Records, blocks: Ints, keys: Ints, first_casts: Ints, pieces: Records) -> int:
    """List and count the pieces of filters that a cast falls in. Each run's casts begin at `first_casts`."""
    count = 0
    for run in range(len(runs)):
        end = first_casts[run]
        for number in range(-(-blocks[run] // FILTER_BLOCKS)):
            next_block = min((number + 1) * FILTER_BLOCKS, blocks[run])
            next_slot = -((-next_block << SLOT_BITS) // blocks[run])  # The least that falls in that block.
            start, next_key = end, (runs[run]["owner"] << SLOT_BITS) + next_slot
            while end < len(keys) and keys[end] < next_key:
                end += 1
            if start < end:
                piece, count = pieces[count], count + 1
                piece["run"], piece["number"], piece["blocks"] = run, number, blocks[run]
                piece["start"], piece["end"] = start, end
    return count


@lean_kernel
def _ask(words: Records, records: Texts, asked: Records, runs: Records, casts: Records, passed: Ints) -> int:
    """List the cast, the run and the part of each look-up that passes a filter, and count them."""
    count = 0
    for at, piece in enumerate(asked):
        run, blocks = piece["run"], piece["blocks"]
        first_block = records.start[at] // BLOCK_BYTES - piece["number"] * FILTER_BLOCKS
        for cast in range(piece["start"], piece["end"]):
            if may_hold(words, first_block + block_of(casts[cast], blocks), casts[cast]):
                passed[count, 0], passed[count, 1] = cast, run
                passed[count, 2], count = part_of(casts[cast], runs[run]), count + 1
    return count


@lean_kernel
def _note_held(entries: Records, spans: Texts, span: Ints, casts: Records, cast: Ints, held: Records) -> None:
    """Look for the vote of `casts[cast[i]]` among the entries of `spans[span[i]]`, for each i."""
    for at in range(len(cast)):
        start = spans.start[span[at]] // entries.itemsize
        end = start + spans.size[span[at]] // entries.itemsize
        row = last_of_vote(entries, start, end, casts[cast[at]])
        if row >= 0:
            _hold(held[cast[at]], entries[row])


@lean_kernel
def _hold(held: Records, entry: Records) -> None:
    held["found"], held["vote"] = True, vote_of(entry)
    held["version"], held["change"] = entry["version"], entry["change"]


@lean_kernel
def _resolve(
    comments: Records, casts: Records, keys: Ints, held: Records, out: Records, first_votes: Ints
) -> tuple[int, int, int]:
    """Compare each cast with the vote that is held, correct the tally, and write an entry if it changes.

    `keys` is overwritten with the keys of the entries in `out`. Returns the count of those, and then
    `Counted.stale` and `Counted.last_change`.
    """
    count = slot_start = stale = last_change = 0
    for at, cast in enumerate(casts):
        if keys[at] != keys[slot_start]:
            slot_start = count
        # An earlier cast of this checkpoint is newer than anything stored. It would have the same slot.
        earlier = last_of_vote(out, slot_start, count, cast)
        if earlier >= 0:
            _hold(held[at], out[earlier])
        entry = out[count]
        entry["voter"], entry["voter_rest"], entry["comment"] = (
            cast["voter"],
            cast["voter_rest"],
            cast["comment"],
        )
        entry["version"], entry["change"] = cast["version"], with_vote(cast["change"], np.int64(NO_VOTE))  # type: ignore[arg-type]
        if held[at]["found"]:
            comment = comments[cast["row"]]
            comment["voters"] -= 1
            count_vote(comment, vote_of(cast), -weight_of(cast["change"]))  # It was not the first after all.
            if not _replace(entry, cast["change"], held[at]):
                stale += 1
                continue
            if _repeats(entry, held[at]):
                continue
            count_entry(comment, entry, weight_of(entry["change"]))
            last_change = max(last_change, entry["change"] >> TIME_SHIFT)
        else:
            first_votes[keys[at] >> SLOT_BITS] += 1
        keys[count], count = keys[at], count + 1
    return count, stale, last_change


@lean_kernel
def _replace(entry: Records, cast_change: int, held: Records) -> bool:
    """Turn a cast's entry into a change of the vote that is held. Returns False if the held vote wins.

    The change is muted if the held vote is, so that a ban's sweep finds all changes of one vote in one state.
    """
    versioned, forced = cast_change & VERSIONED > 0, cast_change & FORCED > 0
    stamp = Stamp(cast_change >> TIME_SHIFT, int(entry["version"]), versioned, forced)
    held_version, held_time = int(held["version"]), held["change"] >> TIME_SHIFT
    before = np.int64(held["vote"])
    if not wins(stamp, held_version, held_time) or (held["change"] & FORCED and stamp.time < held_time):
        return False
    entry["version"] = version_after(stamp, held_version)
    # The same vote with a version keeps the old time. If it is forced or has no version, its own time has to
    # be stored: an earlier change may still be on its way from another partition, and must lose to it.
    if vote_of(entry) == before and stamp.versioned and not stamp.forced:
        change = held["change"]
    else:
        change = max(stamp.time, held_time) << TIME_SHIFT | held["change"] & MUTED | cast_change & FORCED
    entry["change"] = with_vote(change, before)  # type: ignore[arg-type]
    return True


@lean_kernel
def _repeats(entry: Records, held: Records) -> bool:
    """Whether the entry has the held vote, version, time and flags, so that there is nothing to store."""
    same_change = (entry["change"] ^ held["change"]) & ~VOTE_MASK == 0
    return bool(same_change and vote_of(entry) == held["vote"] and entry["version"] == held["version"])

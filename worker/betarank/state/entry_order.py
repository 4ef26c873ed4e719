"""Sorting and merging voters' entries. Their order is by owner, then by slot, and then by arrival."""

import numpy as np

from betarank.columns.arrays import Ints, Records
from betarank.columns.jit import lean_kernel, prefetch
from betarank.state.entries import (
    CHANGES_MAX,
    ENTRY,
    MUTED,
    SLOT_BITS,
    TIME_SHIFT,
    Entries,
    last_of_vote,
    slot_of,
    vote_before,
    with_vote,
)

# Bits for the entries that can be sorted at once, and for their threads. With a slot, they fill a key's 63.
_ENTRY_BITS, THREAD_BITS = 23, 16
_ENTRY_MASK = 2**_ENTRY_BITS - 1
_AHEAD = 24  # How many rows ahead one is prefetched into the CPU's cache.


def by_slot(entries: Entries) -> tuple[Records, Ints]:
    """Sort entries or casts by owner and slot, stably. Returns them and their keys: owner above slot."""
    assert len(entries.rows) <= 2**_ENTRY_BITS
    keys = np.empty(len(entries.rows), np.int64)
    _write_keys(entries.rows, entries.owner, keys)
    keys.sort()
    rows = np.empty_like(entries.rows)
    _gather(entries.rows, keys, rows)
    return rows, keys


def merge(older: Entries, new: Entries, horizon: int) -> Entries:
    """Merge entries into the order of their owners and slots.

    `older` has the oldest first, and `new` is sorted already. Two changes of the same vote become one if the
    later is no later than `horizon`, since no erasure can come between them any more. They stay apart if a
    ban has muted only one of them.
    """
    rows, keys = by_slot(older)
    total = len(rows) + len(new.rows)
    out, owner = np.empty(total, ENTRY), np.empty(total, np.int64)
    count = _merge(rows, keys, new.rows, new.owner, horizon, out, owner)
    return Entries(out[:count], owner[:count])


@lean_kernel
def _write_keys(rows: Records, owner: Ints, keys: Ints) -> None:
    """Each key ends in its row's number, which makes a plain sort of the keys stable."""
    for row in range(len(rows)):
        keys[row] = (owner[row] << SLOT_BITS | slot_of(rows[row])) << _ENTRY_BITS | row


@lean_kernel
def _gather(rows: Records, keys: Ints, out: Records) -> None:
    """Copy the rows in the order of the sorted keys, and take the rows' numbers off the keys."""
    for at in range(len(keys)):
        prefetch(rows, keys[min(at + _AHEAD, len(keys) - 1)] & _ENTRY_MASK)
        out[at], keys[at] = rows[keys[at] & _ENTRY_MASK], keys[at] >> _ENTRY_BITS


@lean_kernel
def _merge(
    old: Records, old_keys: Ints, new: Records, new_owner: Ints, horizon: int, out: Records, owner: Ints
) -> int:
    count = slot_start = next_old = next_new = 0
    slot_key = -1
    for _ in range(len(out)):
        key = new_owner[next_new] << SLOT_BITS | slot_of(new[next_new]) if next_new < len(new) else 2**62
        if next_old < len(old) and old_keys[next_old] <= key:
            key, entry, next_old = old_keys[next_old], old[next_old], next_old + 1
        else:
            entry, next_new = new[next_new], next_new + 1
        if key != slot_key:
            slot_key, slot_start = key, count
        last, time = last_of_vote(out, slot_start, count, entry), entry["change"] >> TIME_SHIFT
        joins = last >= 0 and (entry["change"] ^ out[last]["change"]) & MUTED == 0
        if joins and (
            time <= max(horizon, out[last]["change"] >> TIME_SHIFT) or count - slot_start >= CHANGES_MAX
        ):
            before = vote_before(out[last])
            out[last] = entry
            out[last]["change"] = with_vote(entry["change"], before)
        else:
            out[count], owner[count], count = entry, key >> SLOT_BITS, count + 1
    return count

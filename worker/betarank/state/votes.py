"""Voters' votes, as they are stored and as they wait for a checkpoint.

A voter is known by 94 bits of a keyed hash of their id; the id itself is kept nowhere. Two voters are
taken for one only if they share all those bits and meet on one comment, or one of them was erased.

A stored entry is one change of one vote, with the vote before it. So an erasure can undo any of a voter's
changes, and a ban can mute it, wherever it is stored and without knowing the others.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Ints, Records, with_room
from betarank.columns.jit import lean_kernel, prefetch
from betarank.columns.siphash import siphash
from betarank.columns.texts import Texts
from betarank.state.hot import HotSet, count_vote, touch_comment

ENTRY = np.dtype(
    [
        ("voter", "<i8"),
        ("version", "<i8"),
        ("change", "<i8"),  # The event time, above `MUTED`, `FORCED` and the vote before plus one.
        ("comment", "<i4"),  # Its number in its thread.
        (
            "voter_rest",
            "<i4",
        ),  # 30 more bits of the voter's hash, above two bits that hold the vote plus one.
    ]
)
# A vote that has been taken in. The last bit of its `change` says whether it has a version.
CAST = np.dtype([("thread", "i4"), ("row", "i4"), *ENTRY.descr])

TIME_SHIFT, MUTED, FORCED = 4, 8, 4
"""The bits of a `change`. A muted entry is a banned voter's, and is not in its comment's tally."""

NO_VOTE = 2
"""What a vote was before its voter's first event on the comment."""

SLOT_BITS = 24
"""Entries are kept in the order of their slots, which are the first bits of their codes."""

# Entries that can be sorted at once, and threads among them. With a slot, their numbers fill 63 bits.
_ENTRY_BITS, THREAD_BITS = 23, 16
_ENTRY_MASK = 2**_ENTRY_BITS - 1
_AHEAD = 24  # Rows between asking for a piece of memory and needing it.
# Unsettled changes that one run keeps of one vote. More count as one, or a part could outgrow a record.
CHANGES_MAX = 1024
_SPREAD = 0x2545F4914F6CDD1D  # Odd, so that one voter's votes on different comments get different codes.

Voter = tuple[int, int]
"""The fields `voter` and `voter_rest`, with the vote's bits clear."""


class Entries(NamedTuple):
    """Entries of several threads or runs."""

    rows: Records
    owner: Ints
    """For each row, the index of its thread or run."""

    @staticmethod
    def of(packed: Texts) -> "Entries":
        """From the bytes of each owner's entries."""
        owner = np.arange(len(packed.size)).repeat(packed.size // ENTRY.itemsize)
        return Entries(packed.concatenated().view(ENTRY), owner)

    def packed(self, owners: int) -> Texts:
        """The inverse of `of`. The entries must be in the order of their owners."""
        return Texts.cut(self.rows.view(np.uint8), self.counts(owners) * ENTRY.itemsize)

    def counts(self, owners: int) -> Ints:
        bounds = self.owner.searchsorted(np.arange(owners + 1))
        return bounds[1:] - bounds[:-1]

    def where(self, chosen: Flags) -> "Entries":
        return Entries(self.rows.compress(chosen), self.owner.compress(chosen))


class Casts(NamedTuple):
    """The votes since the last checkpoint, in order. Each is counted as its voter's first until then."""

    rows: Records
    used: Ints
    """One number: the rows in use."""

    @staticmethod
    def empty(room: int = 0) -> "Casts":
        return Casts(np.empty(room, CAST), np.zeros(1, np.int64))

    def emptied(self) -> "Casts":
        """The same memory, unless most of it was not needed: new pages cost more than the votes in them."""
        return (
            Casts(self.rows, np.zeros(1, np.int64))
            if 4 * self.size > len(self.rows)
            else Casts.empty(2 * self.size)
        )

    def with_room(self, more: int) -> "Casts":
        return Casts(with_room(self.rows, self.size + more), self.used)

    @property
    def size(self) -> int:
        return int(self.used[0])


@lean_kernel
def voter_of(keys: Ints, key: int, texts: Texts, i: int) -> Voter:
    low, high = siphash((keys[key, 0], ~keys[key, 1]), texts, i)
    return low, high >> 32 & ~3


@lean_kernel
def cast_vote(
    hot: HotSet, casts: Casts, thread: int, row: int, voter: Voter, vote: int, version: int, change: int
) -> None:
    """Count a vote, unless its `change` is muted."""
    cast, comment = casts.rows[casts.used[0]], hot.comments[row]
    casts.used[0] += 1
    cast["voter"], cast["voter_rest"], cast["comment"] = voter[0], voter[1] | vote + 1, comment["number"]
    cast["thread"], cast["row"], cast["version"], cast["change"] = thread, row, version, change
    count_vote(comment, vote, weight_of(change))
    comment["voters"] += 1
    touch_comment(hot, thread, row)


@lean_kernel
def weight_of(change: int) -> int:
    return 0 if change & MUTED else 1


@lean_kernel
def count_entry(comment: Records, entry: Records, times: int) -> None:
    """Add a change to its comment's tally, or with `times` of -1 take it back."""
    count_vote(comment, vote_of(entry), times)
    count_vote(comment, vote_before(entry), -times)


@lean_kernel
def vote_of(entry: Records) -> int:
    return int(entry["voter_rest"] & 3) - 1


@lean_kernel
def vote_before(entry: Records) -> int:
    return int(entry["change"] & 3) - 1


@lean_kernel
def code_of(entry: Records) -> int:
    return int(entry["voter"] + entry["comment"] * _SPREAD)


@lean_kernel
def slot_of(entry: Records) -> int:
    return code_of(entry) >> 64 - SLOT_BITS & (1 << SLOT_BITS) - 1


@lean_kernel
def same_vote(one: Records, other: Records) -> bool:
    """Whether two entries are of one voter on one comment, if they are of one thread."""
    same_voter = one["voter"] == other["voter"] and (one["voter_rest"] ^ other["voter_rest"]) & ~3 == 0
    return bool(same_voter and one["comment"] == other["comment"])


@lean_kernel
def last_of_vote(rows: Records, start: int, end: int, entry: Records) -> int:
    """The last row from `start` to before `end` that is of the same vote, or -1."""
    for row in range(end - 1, start - 1, -1):
        if same_vote(rows[row], entry):
            return row
    return -1


def by_slot(entries: Entries) -> tuple[Records, Ints]:
    """Entries or casts by owner and slot, and otherwise in order. Also each one's owner above its slot."""
    assert len(entries.rows) <= 2**_ENTRY_BITS
    keys = np.empty(len(entries.rows), np.int64)
    _write_keys(entries.rows, entries.owner, keys)
    keys.sort()
    rows = np.empty_like(entries.rows)
    _gather(entries.rows, keys, rows)
    return rows, keys


def merge(older: list[Entries], new: Entries, horizon: int) -> Entries:
    """All entries by owner and slot. `older` has the oldest first, and `new` is in that order already.

    A change replaces the one before it unless an erasure could yet come between them, or a ban has reached
    only one of them. No erasure can up to the event time `horizon`.
    """
    rows = np.concatenate([part.rows.view(np.uint8) for part in older]).view(ENTRY)
    rows, keys = by_slot(Entries(rows, np.concatenate([part.owner for part in older])))
    total = len(rows) + len(new.rows)
    out, owner = np.empty(total, ENTRY), np.empty(total, np.int64)
    count = _merge(rows, keys, new.rows, new.owner, horizon, out, owner)
    return Entries(out[:count], owner[:count])


@lean_kernel
def _write_keys(rows: Records, owner: Ints, keys: Ints) -> None:
    for row in range(len(rows)):
        keys[row] = (owner[row] << SLOT_BITS | slot_of(rows[row])) << _ENTRY_BITS | row


@lean_kernel
def _gather(rows: Records, keys: Ints, out: Records) -> None:
    """Copy the rows that the keys end in, and take that end off the keys."""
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
            before = out[last]["change"] & 3
            out[last] = entry
            out[last]["change"] = entry["change"] & ~3 | before
        else:
            out[count], owner[count], count = entry, key >> SLOT_BITS, count + 1
    return count

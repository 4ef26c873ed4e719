"""Voters' votes, as they are stored and as they wait for a checkpoint.

A voter is known by 94 bits of a keyed hash of their id; the id itself is kept nowhere. Two voters are
taken for one only if they share all those bits and meet on one comment, or one of them was erased.

A stored entry is one change of one vote, with the vote before it. So an erasure can undo any of a voter's
changes, and a ban can mute it, wherever it is stored and without knowing the others.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Ints, Records, with_room
from betarank.columns.jit import lean_kernel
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

VOTE_MASK = 3
"""The lowest two bits of `change` and of `voter_rest`. They hold a vote plus one: see `vote_in`."""

VERSIONED = 1
"""A cast has no vote before it yet, so this bit of its `change` is free to say that it has a version."""

NO_VOTE = 2
"""What a vote was before its voter's first event on the comment."""

SLOT_BITS = 24
"""Entries are kept in the order of their slots, which are the first bits of their codes."""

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

    def followed_by(self, more: "Entries") -> "Entries":
        rows = np.concatenate([self.rows.view(np.uint8), more.rows.view(np.uint8)])  # Faster as bytes.
        return Entries(rows.view(ENTRY), np.concatenate([self.owner, more.owner]))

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
        if 4 * self.size > len(self.rows):
            return Casts(self.rows, np.zeros(1, np.int64))
        return Casts.empty(2 * self.size)

    def with_room(self, more: int) -> "Casts":
        return Casts(with_room(self.rows, self.size + more), self.used)

    @property
    def size(self) -> int:
        return int(self.used[0])


@lean_kernel
def voter_of(keys: Ints, key: int, texts: Texts, i: int) -> Voter:
    low, high = siphash((keys[key, 0], ~keys[key, 1]), texts, i)
    return low, high >> 32 & ~VOTE_MASK


@lean_kernel
def cast_vote(
    hot: HotSet, casts: Casts, thread: int, row: int, voter: Voter, vote: int, version: int, change: int
) -> None:
    """Count a vote, unless its `change` is muted."""
    cast, comment = casts.rows[casts.used[0]], hot.comments[row]
    casts.used[0] += 1
    cast["voter"], cast["voter_rest"], cast["comment"] = (
        voter[0],
        with_vote(voter[1], vote),
        comment["number"],
    )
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
def vote_in(field: int) -> int:
    """The vote in a field's lowest bits: -1, 0, 1 or `NO_VOTE`."""
    return int(field & VOTE_MASK) - 1


@lean_kernel
def with_vote(field: int, vote: int) -> int:
    """The field with this vote in its lowest bits."""
    return field & ~VOTE_MASK | vote + 1


@lean_kernel
def voter_in(entry: Records) -> Voter:
    return entry["voter"], np.int64(entry["voter_rest"] & ~VOTE_MASK)  # type: ignore[return-value]


@lean_kernel
def vote_of(entry: Records) -> int:
    return vote_in(entry["voter_rest"])


@lean_kernel
def vote_before(entry: Records) -> int:
    return vote_in(entry["change"])


@lean_kernel
def code_of(entry: Records) -> int:
    return int(entry["voter"] + entry["comment"] * _SPREAD)


@lean_kernel
def slot_of(entry: Records) -> int:
    return code_of(entry) >> 64 - SLOT_BITS & (1 << SLOT_BITS) - 1


@lean_kernel
def same_vote(one: Records, other: Records) -> bool:
    """Whether two entries are of one voter on one comment, if they are of one thread."""
    same_voter = (
        one["voter"] == other["voter"] and (one["voter_rest"] ^ other["voter_rest"]) & ~VOTE_MASK == 0
    )
    return bool(same_voter and one["comment"] == other["comment"])


@lean_kernel
def last_of_vote(rows: Records, start: int, end: int, entry: Records) -> int:
    """The last row from `start` to before `end` that is of the same vote, or -1."""
    for row in range(end - 1, start - 1, -1):
        if same_vote(rows[row], entry):
            return row
    return -1

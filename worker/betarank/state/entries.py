"""Voters' votes: *casts* while they wait for a checkpoint, and *entries* once they are stored.

A voter is known by 94 bits of a keyed hash of their id; the id itself is kept nowhere. Two voters are
mistaken for one only if they share all those bits, and either vote on the same comment or one is erased or
banned.

An entry is one change of one vote, and has the vote before it too. So an erasure can undo any of a voter's
changes, and a ban can mute it, without looking for the voter's other entries.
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
        # The first 64 bits of the voter's hash.
        ("voter", "<i8"),
        ("version", "<i8"),
        ("change", "<i8"),  # From its high bits down: the event time, `MUTED`, `FORCED`, the vote before.
        ("comment", "<i4"),  # The comment's number in its thread.
        (
            "voter_rest",
            "<i4",
        ),  # 30 more bits of the voter's hash, and then the vote.
    ]
)
# A cast is an entry with the rows that its thread and its comment have in the hot set.
CAST = np.dtype([("thread", "i4"), ("row", "i4"), *ENTRY.descr])

TIME_SHIFT, MUTED, FORCED = 4, 8, 4
"""The parts of a `change`. A muted entry is a banned voter's, and is left out of its comment's tally."""

VOTE_MASK = 3
"""The lowest two bits of `change` and of `voter_rest`. They hold a vote plus one: see `vote_in`."""

VERSIONED = 1
"""A cast has no vote before it yet, so this bit of its `change` is free to say that it has a version."""

NO_VOTE = 2
"""The vote before, in an entry for a voter's first vote on the comment."""

SLOT_BITS = 24
"""Entries are sorted by their *slots*, which are the highest so many bits of their `code_of`."""

# The most changes of one vote, after the horizon, that a run keeps apart. Any more are merged into the last,
# or a part could outgrow Kafka's limit on a record.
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
        """Unpack entries from one text of bytes for each owner."""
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
    """The votes since the last flush, in order. Until then, each is counted as its voter's first."""

    rows: Records
    used: Ints
    """One number: the rows in use."""

    @staticmethod
    def empty(room: int = 0) -> "Casts":
        return Casts(np.empty(room, CAST), np.zeros(1, np.int64))

    def emptied(self) -> "Casts":
        """An empty queue. It keeps this memory if much of it was used, as fresh memory is slow to touch."""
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
    """Hash the voter's id `texts[i]` with one of the head's keys."""
    low, high = siphash((keys[key, 0], ~keys[key, 1]), texts, i)
    return low, high >> 32 & ~VOTE_MASK


@lean_kernel
def cast_vote(
    hot: HotSet, casts: Casts, thread: int, row: int, voter: Voter, vote: int, version: int, change: int
) -> None:
    """Queue a vote, and count it as its voter's first on the comment unless `change` says it is muted."""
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
    """How many times an entry with this `change` counts in its comment's tally."""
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
    return vote_in(entry["voter_rest"])  # type: ignore[arg-type]


@lean_kernel
def vote_before(entry: Records) -> int:
    return vote_in(int(entry["change"]))


@lean_kernel
def code_of(entry: Records) -> int:
    """A hash of the entry's voter and comment. All changes of one vote have the same."""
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

"""Events in columns: the form in which they are checked, routed and applied."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Ints
from betarank.columns.texts import Texts


class Kind(IntEnum):
    VOTE = 0
    COUNTS = 1
    COMMENT = 2
    THREAD = 3
    ERASE = 4
    """`ERASE` and `VOTER` events are about a voter, and so concern every partition."""
    VOTER = 5
    SKIP = 6
    """Not to be applied here: it was rejected, or belongs to another partition."""


class Word(IntEnum):
    """The values of `status` and `mode`. The numbers are part of the stored format."""

    ABSENT = 0
    VISIBLE = 1
    HIDDEN = 2
    DELETED = 3
    CLOSED = 4
    RETRACT = 5
    ANONYMISE = 6
    BANNED = 7
    ACTIVE = 8


UNSET = -(2**63)
"""A number that was not given. A version may really have this value, hence the column `versioned`."""

TOP_LEVEL = -2
"""The size of a `parent` that was given as null."""


class Batch(NamedTuple):
    """One row for each event, and one column for each field. An event's kind says which columns it uses."""

    kind: Ints
    thread: Texts
    comment: Texts
    voter: Texts
    parent: Texts
    vote: Ints
    previous: Ints
    up: Ints
    down: Ints
    status: Ints
    mode: Ints
    pinned: Ints
    created: Ints
    force: Ints
    version: Ints
    versioned: Flags

    @property
    def about_threads(self) -> Flags:
        return self.kind < Kind.ERASE.value  # numpy is slow to convert an enum's member.

    @property
    def about_voters(self) -> Flags:
        flags: Flags = (self.kind == Kind.ERASE) | (self.kind == Kind.VOTER)
        return flags

    def take(self, rows: slice) -> "Batch":
        return Batch._make(each.take(rows) if isinstance(each, Texts) else each[rows] for each in self)

    @staticmethod
    def blank(count: int) -> "Batch":
        """A batch of votes with every field absent.

        Fill it with `_replace`, and not in place: apart from `kind`, its columns share their arrays.
        """
        text, number = Texts.absent(count), np.full(count, UNSET)
        word = np.zeros(count, np.int64)
        return Batch(
            word.copy(), text, text, text, text, number, number, number, number, word, word, number, number,
            number, number, np.zeros(count, np.bool_),
        )  # fmt: skip

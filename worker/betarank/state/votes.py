"""Each voter's last vote on each comment, in a table with no gaps.

A voter is known by 94 bits of a keyed hash of their id; the id itself is kept nowhere. Two voters are
taken for one only if they share all those bits and meet on one comment, or one of them was erased.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Ints, with_room
from betarank.columns.index import CODE_MASK, add_entry, fitted, probe, remove_entry
from betarank.columns.jit import lean_kernel
from betarank.state.pages import Stored, Table, load_pages, soil

# `mark` is 30 more bits of the voter's hash above two bits that hold the vote plus one.
VOTE = np.dtype([("voter", "<i8"), ("version", "<i8"), ("comment", "<i4"), ("mark", "<i4")], align=True)
_PAGE_SHIFT = 5  # A changed vote rewrites its whole page, and each page costs a record.
_SPREAD = 0x2545F4914F6CDD1D  # Odd, so that one voter's votes on different comments get different codes.

NO_VOTE = 2
"""What a vote was before its voter's first event on the comment."""

Voter = tuple[int, int]
"""The fields `voter` and `mark`, with the vote's bits clear."""


class Votes(NamedTuple):
    table: Table
    times: Ints
    """For each row, the event time of its last change, above two bits that hold the vote before plus one."""
    slots: Ints
    used: Ints
    """One number: the rows in use."""

    @staticmethod
    def load(name: bytes, count: int, stored: Stored) -> "Votes":
        table, tails = load_pages(name, VOTE, _PAGE_SHIFT, stored)
        times, size = np.zeros(len(table.rows), np.int64), 8 << _PAGE_SHIFT
        memory = times.view(np.uint8).data
        for page, tail in enumerate(tails):
            memory[page * size : page * size + len(tail)] = tail  # Release 0.1.0 stored no times.
        votes = Votes(table, times, np.zeros(0, np.int64), np.array([count])).with_room(0)
        _index_all(votes)
        return votes

    def with_room(self, more: int) -> "Votes":
        rows = self.rows + more
        table = self.table.with_room(rows)
        return Votes(table, with_room(self.times, len(table.rows)), fitted(self.slots, rows), self.used)

    def shrunk(self) -> "Votes":
        """Give memory back if most rows have gone. No page may be dirty."""
        slots = fitted(self.slots, self.rows)
        if len(slots) >= len(self.slots):
            return self
        rows, dirty, shift = self.table
        pages = (self.rows >> shift) + 1
        table = Table(rows[: pages << shift].copy(), dirty[:pages].copy(), shift)
        return Votes(table, self.times[: pages << shift].copy(), slots, self.used)

    @property
    def rows(self) -> int:
        return int(self.used[0])

    @property
    def dirty_bytes(self) -> int:
        return self.table.dirty_bytes // VOTE.itemsize * (VOTE.itemsize + self.times.itemsize)

    @property
    def nbytes(self) -> int:
        return self.rows * (VOTE.itemsize + self.times.itemsize) + self.slots.nbytes


@lean_kernel
def vote_code(comment: int, voter: int) -> int:
    return (voter + comment * _SPREAD) & CODE_MASK


@lean_kernel
def find_vote(votes: Votes, comment: int, voter: Voter) -> int:
    """The row, or -1."""
    code = vote_code(comment, voter[0])
    row, at = probe(votes.slots, code, code)
    while row >= 0:
        vote = votes.table.rows[row]
        if vote["voter"] == voter[0] and vote["mark"] & ~3 == voter[1] and vote["comment"] == comment:
            break
        row, at = probe(votes.slots, code, at)
    return row


@lean_kernel
def add_vote(votes: Votes, comment: int, voter: Voter, version: int) -> int:
    """Append a vote of 0 and return its row. There must be room."""
    row = votes.used[0]
    votes.used[0] += 1
    vote = votes.table.rows[row]
    vote["voter"], vote["version"], vote["comment"], vote["mark"] = voter[0], version, comment, voter[1] | 1
    add_entry(votes.slots, vote_code(comment, voter[0]), row)
    soil(votes.table, row)
    return int(row)


@lean_kernel
def vote_at(votes: Votes, row: int, time: int) -> int:
    """The vote as it was at this event time, if `times` holds its first change after that."""
    bits = votes.times[row] if time_of(votes, row) > time else votes.table.rows[row]["mark"]
    return int(bits & 3) - 1


@lean_kernel
def time_of(votes: Votes, row: int) -> int:
    return int(votes.times[row] >> 2)


@lean_kernel
def set_first_vote(votes: Votes, row: int, vote: int, time: int) -> None:
    votes.times[row] = time << 2 | NO_VOTE + 1
    set_vote(votes, row, vote, time)


@lean_kernel
def set_vote(votes: Votes, row: int, vote: int, time: int) -> None:
    """Changes at one time count as one."""
    mark = votes.table.rows[row]["mark"]
    if time > time_of(votes, row):
        votes.times[row] = time << 2 | mark & 3
    votes.table.rows[row]["mark"] = mark & ~3 | vote + 1


@lean_kernel
def remove_vote(votes: Votes, row: int) -> None:
    """The last row takes its place."""
    votes.used[0] -= 1
    rows, last = votes.table.rows, votes.used[0]
    remove_entry(votes.slots, vote_code(rows[row]["comment"], rows[row]["voter"]), row)
    if row != last:
        code = vote_code(rows[last]["comment"], rows[last]["voter"])
        remove_entry(votes.slots, code, last)
        add_entry(votes.slots, code, row)
        rows[row], votes.times[row] = rows[last], votes.times[last]
    gone = rows[last]
    gone["voter"] = gone["version"] = gone["comment"] = gone["mark"] = votes.times[last] = 0
    soil(votes.table, row)
    soil(votes.table, last)


@lean_kernel
def _index_all(votes: Votes) -> None:
    for row in range(votes.used[0]):
        vote = votes.table.rows[row]
        add_entry(votes.slots, vote_code(vote["comment"], vote["voter"]), row)

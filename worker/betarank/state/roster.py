"""The roster: the voters who have been erased, banned or let back.

It is all in memory, because every vote is checked against it. A voter has at most one row for an erasure, and
any number for their statuses, which bans.py explains.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Ints, Records, with_room
from betarank.columns.index import CODE_MASK, add_entry, fitted, probe
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.events.batch import Word
from betarank.state.changelog import Changelog
from betarank.state.entries import Voter
from betarank.state.hot import NONE
from betarank.state.record_keys import ROSTER

WAITING, SWEEPING, DONE = range(3)
"""A row's stage: before, during or after the walk that applies it to its voter's stored votes."""

ROSTER_ROW = np.dtype(
    [
        ("voter", "<i8"),  # With `voter_rest`, the hash of the voter's id, as in entries.py.
        ("time", "<i8"),  # An event time.
        ("version", "<i8"),
        ("voter_rest", "<i4"),
        ("word", "<i2"),  # A `Word`: an erasure's mode, or a voter's status.
        ("stage", "i1"),
        ("firm", "?"),  # Whether its event was forced or had no version, so that it beats all earlier ones.
    ]
)
_RECORD_ROWS = 64


class Roster(NamedTuple):
    """The rows, and a hash index of them by voter in `slots`. Each record `roster/N` holds 64 rows."""

    rows: Records
    slots: Ints
    dirty: Flags
    """For each record, whether it differs from the changelog."""
    used: Ints
    """Two numbers: the rows in use, and how many of them are erasures."""
    found: Ints
    """Where `find_statuses` lists its rows, since a lean kernel can't return an array."""

    @staticmethod
    def of(rows: Records) -> "Roster":
        used, none = np.array([len(rows), np.count_nonzero(are_erasures(rows))]), np.zeros(0, np.int64)
        roster = Roster(rows, none, np.zeros(0, np.bool_), used, none).with_room(1)
        _index_all(roster)
        return roster

    @staticmethod
    def load(changelog: Changelog) -> "Roster":
        return Roster.of(read_roster(changelog)[0])

    def store(self, changelog: Changelog, old_checksums: Ints | None = None) -> None:
        """Stage the records that have changed. `old_checksums` is as in `Changelog.replace`."""
        records, data = np.flatnonzero(self.dirty), self.in_use.view(np.uint8)
        size = _RECORD_ROWS * ROSTER_ROW.itemsize
        payloads = Texts(data, records * size, np.minimum(size, len(data) - records * size))
        changelog.replace(_keys(records.tolist()), payloads, old_checksums)
        changelog.head.roster, changelog.head.erasures = self.used.tolist()
        self.dirty[records] = False

    def with_room(self, more: int) -> "Roster":
        rows = len(self.in_use) + more
        dirty = with_room(self.dirty, rows // _RECORD_ROWS + 1)
        slots, found = fitted(self.slots, rows), with_room(self.found, rows)
        return Roster(with_room(self.rows, rows), slots, dirty, self.used, found)

    def set_stage(self, chosen: Flags, stage: int) -> None:
        self.in_use["stage"][chosen] = stage
        self.set_dirty(np.flatnonzero(chosen))

    def set_dirty(self, rows: Ints) -> None:
        self.dirty[rows // _RECORD_ROWS] = True

    def with_dirty(self, rows: Ints) -> Ints:
        """These rows, and all that may have changed since the last `store`. It gives whole records' rows."""
        chosen = self.dirty.copy()
        chosen[rows // _RECORD_ROWS] = True
        rows = np.add.outer(np.flatnonzero(chosen) * _RECORD_ROWS, np.arange(_RECORD_ROWS)).ravel()
        return rows[: rows.searchsorted(self.used[0])]

    @property
    def in_use(self) -> Records:
        return self.rows[: self.used[0]]

    @property
    def nbytes(self) -> int:
        return self.in_use.nbytes + self.slots.nbytes


def are_erasures(rows: Records) -> Flags:
    flags: Flags = rows["word"] < Word.BANNED
    return flags


def read_roster(changelog: Changelog) -> tuple[Records, Ints]:
    """The stored rows, and the checksums of their records."""
    payloads, checksums = changelog.read(_keys(range(-(-changelog.head.roster // _RECORD_ROWS))))
    return payloads.data.view(ROSTER_ROW), checksums


def _keys(records: range | list[int]) -> list[bytes]:
    return [b"%b%d" % (ROSTER, number) for number in records]


@lean_kernel
def find_erasure(roster: Roster, voter: Voter) -> int:
    """The row of the voter's erasure, or `NONE`."""
    row, at = _first_row(roster, voter)
    while row != NONE and roster.rows[row]["word"] >= Word.BANNED:
        row, at = _next_row(roster, voter, at)
    return row


@lean_kernel
def find_statuses(roster: Roster, voter: Voter) -> int:
    """List the rows of the voter's statuses in `roster.found`, in no order, and return their count."""
    count = 0
    row, at = _first_row(roster, voter)
    while row != NONE:
        if roster.rows[row]["word"] >= Word.BANNED:
            roster.found[count], count = row, count + 1
        row, at = _next_row(roster, voter, at)
    return count


@lean_kernel
def _first_row(roster: Roster, voter: Voter) -> tuple[int, int]:
    """One of the voter's rows or `NONE`, and the place in the index from which `_next_row` goes on."""
    return _next_row(roster, voter, voter[0] & CODE_MASK) if roster.used[0] else (NONE, 0)


@lean_kernel
def _next_row(roster: Roster, voter: Voter, at: int) -> tuple[int, int]:
    while True:
        row, at = probe(roster.slots, voter[0] & CODE_MASK, at)
        if row == NONE or (roster.rows[row]["voter"], roster.rows[row]["voter_rest"]) == voter:
            return row, at


@lean_kernel
def add_row(roster: Roster, voter: Voter, word: int) -> int:
    """Add a row for an event with this mode or status. There must be room, and the caller must fill it."""
    row = roster.used[0]
    roster.used[0] += 1
    roster.used[1] += word < Word.BANNED
    add_entry(roster.slots, voter[0] & CODE_MASK, row)
    roster.rows[row]["voter"], roster.rows[row]["voter_rest"] = voter
    return int(row)


@lean_kernel
def changing(roster: Roster, row: int) -> Records:
    """The row, for the caller to change. Its record will be stored again."""
    roster.dirty[row // _RECORD_ROWS] = True
    return roster.rows[row]  # type: ignore[no-any-return]


@lean_kernel
def _index_all(roster: Roster) -> None:
    for row in range(roster.used[0]):
        add_entry(roster.slots, roster.rows[row]["voter"] & CODE_MASK, row)

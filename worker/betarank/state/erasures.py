"""The erased voters. Every vote is checked against them, so they stay in memory."""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Ints, Records, with_room
from betarank.columns.index import CODE_MASK, add_entry, fitted, probe
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.state.changelog import Changelog
from betarank.state.hot import NONE
from betarank.state.keys import ERASURES
from betarank.state.votes import Voter

WAITING, SWEEPING, DONE = range(3)
"""An erasure's stage: before, in or after the walk that removes its voter's records."""

# `voter` and `mark` are as in a vote's entry, `time` is an event time and `mode` a `Word`.
ERASURE = np.dtype([("voter", "<i8"), ("time", "<i8"), ("mark", "<i4"), ("mode", "<i2"), ("stage", "<i2")])
_RECORD_ROWS = 64


class Erasures(NamedTuple):
    """In the order of their arrival. The record `erasures/N` holds 64 of them."""

    rows: Records
    slots: Ints
    dirty: Flags
    """For each record, whether it differs from the changelog."""
    used: Ints
    """One number: the rows in use."""

    @staticmethod
    def of(rows: Records) -> "Erasures":
        empty = Erasures(rows, np.zeros(0, np.int64), np.zeros(0, np.bool_), np.array([len(rows)]))
        erasures = empty.with_room(1)
        _index_all(erasures)
        return erasures

    @staticmethod
    def load(changelog: Changelog) -> "Erasures":
        return Erasures.of(read_erasures(changelog)[0])

    def store(self, changelog: Changelog, old_checksums: Ints | None = None) -> None:
        """Stage the records that have changed. `old_checksums` is as in `Changelog.replace`."""
        records, data = np.flatnonzero(self.dirty), self.in_use.view(np.uint8)
        size = _RECORD_ROWS * ERASURE.itemsize
        payloads = Texts(data, records * size, np.minimum(size, len(data) - records * size))
        changelog.replace(_keys(records.tolist()), payloads, old_checksums)
        changelog.head.erasures, self.dirty[records] = len(self.in_use), False

    def with_room(self, more: int) -> "Erasures":
        rows = len(self.in_use) + more
        dirty = with_room(self.dirty, rows // _RECORD_ROWS + 1)
        return Erasures(with_room(self.rows, rows), fitted(self.slots, rows), dirty, self.used)

    def set_stage(self, chosen: Flags, stage: int) -> None:
        self.in_use["stage"][chosen] = stage
        self.mark_dirty(np.flatnonzero(chosen))

    def mark_dirty(self, rows: Ints) -> None:
        self.dirty[rows // _RECORD_ROWS] = True

    @property
    def in_use(self) -> Records:
        return self.rows[: self.used[0]]

    @property
    def nbytes(self) -> int:
        return self.in_use.nbytes + self.slots.nbytes


def read_erasures(changelog: Changelog) -> tuple[Records, Ints]:
    """The stored rows, and the checksums of their records."""
    payloads, checksums = changelog.read(_keys(range(-(-changelog.head.erasures // _RECORD_ROWS))))
    return payloads.data.view(ERASURE), checksums


def _keys(records: range | list[int]) -> list[bytes]:
    return [b"%b%d" % (ERASURES, number) for number in records]


@lean_kernel
def find_erasure(erasures: Erasures, voter: Voter) -> int:
    """The row, or `NONE`."""
    if not erasures.used[0]:
        return NONE
    code = voter[0] & CODE_MASK
    row, at = probe(erasures.slots, code, code)
    while row != NONE and (erasures.rows[row]["voter"] != voter[0] or erasures.rows[row]["mark"] != voter[1]):
        row, at = probe(erasures.slots, code, at)
    return row


@lean_kernel
def erase(erasures: Erasures, row: int, voter: Voter, mode: int, time: int) -> None:
    """Note an erasure. `row` is that of a later one that overtook it, or `NONE`. There must be room."""
    if row == NONE:
        row = erasures.used[0]
        erasures.used[0] += 1
        add_entry(erasures.slots, voter[0] & CODE_MASK, row)
    erasure = erasures.rows[row]
    erasure["voter"], erasure["mark"], erasure["mode"], erasure["time"] = voter[0], voter[1], mode, time
    erasures.dirty[row // _RECORD_ROWS] = True


@lean_kernel
def _index_all(erasures: Erasures) -> None:
    for row in range(erasures.used[0]):
        add_entry(erasures.slots, erasures.rows[row]["voter"] & CODE_MASK, row)

"""The earlier changes of votes that changed again within the last few seconds.

An erasure can arrive after votes that were sent later, and `anonymise` must then keep each vote as it was at
the erasure's time. A vote's row holds its last change. Earlier ones stay here until their time is settled.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.jit import lean_kernel
from betarank.state.pages import Stored, Table, load_pages, soil
from betarank.state.votes import Votes, find_vote, time_of

# `change` is as in `Votes.times`, and 0 in a free row. The rest is as in `VOTE`.
CHANGE = np.dtype([("voter", "<i8"), ("change", "<i8"), ("comment", "<i4"), ("mark", "<i4")], align=True)
_PAGE_SHIFT = 4
_NEXT, _END, _LATEST = range(3)


class History(NamedTuple):
    table: Table
    cursors: Ints
    """The first row that may be free, the row from which all are, and the latest time of any change."""

    @staticmethod
    def load(name: bytes, stored: Stored) -> "History":
        table, _ = load_pages(name, CHANGE, _PAGE_SHIFT, stored)
        return History(table, np.array([0, len(table.rows), table.rows["change"].max() >> 2]))

    def with_room(self, more: int) -> "History":
        return History(self.table.with_room(int(self.cursors[_END]) + more), self.cursors)

    @property
    def latest(self) -> int:
        return int(self.cursors[_LATEST])


@lean_kernel
def keep_change(history: History, votes: Votes, row: int) -> None:
    """Note the last change of a vote, before another takes its place. There must be room."""
    cursors, vote = history.cursors, votes.table.rows[row]
    while history.table.rows[cursors[_NEXT]]["change"]:
        cursors[_NEXT] += 1
    kept = history.table.rows[cursors[_NEXT]]
    kept["voter"], kept["comment"], kept["mark"] = vote["voter"], vote["comment"], vote["mark"] & ~3
    kept["change"] = votes.times[row]
    soil(history.table, cursors[_NEXT])
    cursors[_END], cursors[_LATEST] = (
        max(cursors[_END], cursors[_NEXT] + 1),
        max(cursors[_LATEST], time_of(votes, row)),
    )


@lean_kernel
def settle_history(history: History, votes: Votes, erased: Votes, settled: int) -> None:
    """Give each vote of a settled erasure its first change after that erasure, and forget settled changes."""
    end = 0
    for at in range(history.cursors[_END]):
        kept = history.table.rows[at]
        if not kept["change"]:
            continue
        time, voter = kept["change"] >> 2, (kept["voter"], np.int64(kept["mark"]))
        erasure = find_vote(erased, 0, voter) if erased.used[0] else -1  # type: ignore[arg-type]
        if erasure >= 0 and time_of(erased, erasure) <= min(settled, time - 1):
            row = find_vote(votes, kept["comment"], voter)  # type: ignore[arg-type]
            if row >= 0 and time < time_of(votes, row):
                votes.times[row] = kept["change"]
                soil(votes.table, row)
        elif time > settled:
            end = at + 1
            continue
        kept["voter"] = kept["change"] = kept["comment"] = kept["mark"] = 0
        soil(history.table, at)
    history.cursors[_NEXT], history.cursors[_END] = 0, end

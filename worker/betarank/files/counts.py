"""Faults that show only in a whole table of counts: two tallies for one comment, and a row of totals."""

import re

import numpy as np
import pyarrow as pa

from betarank.columns.arrays import Ints
from betarank.files.keys import pair_keys
from betarank.files.lines import BadLine, Chunk


class CountsTable:
    def __init__(self) -> None:
        self._keys: list[pa.Array] = []
        self._numbers: list[Ints] = []

    def add(self, chunk: Chunk) -> None:
        batch = chunk.batch
        self._keys.append(pa.array(pair_keys(batch.thread, batch.comment), pa.large_string()))
        self._numbers.append(np.column_stack([batch.up, batch.down, chunk.line]))

    def check(self) -> None:
        if not sum(map(len, self._keys)):
            return
        keys, numbers = pa.concat_arrays(self._keys), np.concatenate(self._numbers)
        tally, line = numbers[:, :2], numbers[:, 2]
        code = np.from_dlpack(keys.dictionary_encode().indices).astype(np.int64)
        first = np.unique(code, return_index=True)[1][code]
        for row in np.flatnonzero((tally != tally[first]).any(axis=1))[:1]:
            raise BadLine(
                line[row],
                f"this comment has other counts on line {line[first[row]]}. Keep one row, name the column "
                "of threads with --columns, or add a column 'type' of 'counts' to let the last row win",
            )
        if re.search(r"(?i)\n.*\b(total|sum)", keys[-1].as_py()) and (tally[-1] == tally[:-1].sum(0)).all():
            raise BadLine(line[-1], "this row holds the totals of those above, and is no comment: delete it")

"""A table of counts that gives one comment two tallies: should they add up, or which is right?"""

import numpy as np
import pyarrow as pa

from betarank.columns.arrays import Ints
from betarank.files.keys import pair_keys
from betarank.files.lines import BadLine, Chunk


class Repeats:
    def __init__(self) -> None:
        self._keys: list[pa.Array] = []
        self._numbers: list[Ints] = []

    def add(self, chunk: Chunk) -> None:
        batch = chunk.batch
        self._keys.append(pa.array(pair_keys(batch.thread, batch.comment), pa.large_string()))
        self._numbers.append(np.column_stack([batch.up, batch.down, chunk.line]))

    def check(self) -> None:
        if not self._keys:
            return
        numbers = np.concatenate(self._numbers)
        code = np.from_dlpack(pa.concat_arrays(self._keys).dictionary_encode().indices).astype(np.int64)
        first = numbers[np.unique(code, return_index=True)[1]][code]
        for row in np.flatnonzero((numbers[:, :2] != first[:, :2]).any(axis=1))[:1]:
            raise BadLine(
                numbers[row, 2],
                f"this comment has other counts on line {first[row, 2]}. Keep one row, name the column "
                "of threads with --columns, or add a column 'type' of 'counts' to let the last row win",
            )

"""Rejected records on disk, to be read back in the order of the votes topic and once each.

Workers that go on from a backup read some votes again, and reject the same ones a second time. Sorting by
partition, offset and value brings those together. The sort works in a mapped file, so it takes no memory.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, NamedTuple

import numpy as np

from betarank.columns.arrays import Bytes, Flags, Ints, fitting
from betarank.columns.jit import kernel
from betarank.columns.siphash import siphash
from betarank.columns.texts import Texts
from betarank.errors import Failure

# Records, and bytes of their values, that are read back at once.
_BLOCK_RECORDS, _BLOCK_BYTES = 2**14, 2**22
# Big-endian, so that rows sort by their bytes as they do by their numbers.
_NUMBER = np.dtype(">i8")
# A row of the index starts with a partition, an offset and the value's hash, which identify a record. Then
# come its time, reason and `is_truncated`, and the start and size of its message and value in the other file.
_IDENTITY, _COLUMNS = 3, 10


class Rejects(NamedTuple):
    partition: Ints
    offset: Ints
    """These two are in the votes topic."""
    time: Ints
    """When it was rejected, in milliseconds since 1970."""
    reason: Ints
    """An index into the members of `Reason`."""
    is_truncated: Ints
    """1 if the worker kept only the start of the value."""
    message: Texts
    value: Texts

    def take(self, rows: Ints) -> "Rejects":
        return Rejects._make(column.take(rows) for column in self)

    def where(self, wanted: Flags) -> "Rejects":
        return self.take(np.flatnonzero(wanted))


class RejectSpool(ExitStack):
    """Add all records first, then iterate. It uses two unnamed files in the system's temporary folder."""

    def __init__(self, value_bytes: int) -> None:
        """Only so many bytes of each value are kept."""
        super().__init__()
        self._value_bytes = value_bytes
        self._index = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._texts = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def add(self, rejects: Rejects) -> None:
        partition, offset, time, reason, is_truncated, message, value = rejects
        columns = [partition, offset, _digests(value), time, reason, is_truncated]
        try:
            for texts in (message, value._replace(size=np.minimum(value.size, self._value_bytes))):
                stored = Texts.cut(texts.concatenated(), texts.size)
                columns += [self._texts.tell() + stored.start, stored.size]
                self._texts.write(stored.data.data)
            self._index.write(np.column_stack(columns).astype(_NUMBER).tobytes())
            self._texts.flush()
            self._index.flush()
        except OSError as error:
            raise Failure(
                f"cannot write to {tempfile.gettempdir()} ({error.strerror}): set TMPDIR to a disk with room"
            ) from None

    def __iter__(self) -> Iterator[Rejects]:
        """By partition and offset. Of a record that was rejected again, the first time counts."""
        index, texts = _mapped(self._index), _mapped(self._texts)
        index.view(f"S{_COLUMNS * _NUMBER.itemsize}").sort()
        rows, start = index.view(_NUMBER).reshape(-1, _COLUMNS), 0
        while start < len(rows):
            end = start + fitting(rows[start : start + _BLOCK_RECORDS, -1].astype(np.int64), _BLOCK_BYTES)
            block, at = rows[start:end].astype(np.int64), np.arange(start, end)
            is_new = (block[:, :_IDENTITY] != rows[at - 1, :_IDENTITY]).any(axis=1) | (at == 0)
            partition, offset, _, time, reason, is_truncated, *places = block[is_new].T.copy()
            message, value = Texts(texts, *places[:2]), Texts(texts, *places[2:])
            yield Rejects(partition, offset, time, reason, is_truncated, message, value)
            start = end


def _mapped(file: IO[bytes]) -> Bytes:
    return np.asarray(np.memmap(file, np.uint8, "r+")) if file.tell() else np.zeros(0, np.uint8)


@kernel
def _digests(values: Texts) -> Ints:
    digests = np.empty(len(values.size), np.int64)
    for row in range(len(digests)):
        digests[row] = siphash((0, 0), values, row)[0] if values.size[row] > 0 else 0
    return digests

"""Kafka's record batches as columns, with no Python object for a record.

The layout is "Record Batch" in Kafka's documentation of its message format, version 2.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from aiokafka.record.util import decode_varint

from betarank.columns.arrays import Bytes, Ints
from betarank.columns.jit import kernel
from betarank.columns.texts import Texts
from betarank.columns.varints import get_varint
from betarank.errors import Failure
from betarank.kafka.compression import ORDINARY_BYTES_MAX, UNPACKED_BYTES_MAX, decompress
from betarank.kafka.errors import Transient
from betarank.kafka.patches import crc32c

Header = tuple[str, bytes | None]

# Records, and bytes of them, that one read returns: a few milliseconds' work, within the CPU's cache.
STEP_RECORDS, STEP_BYTES = 5000, 2**20
# Batches, and bytes of them, after which unpacking pauses until their records have been taken.
_AHEAD_BATCHES, _AHEAD_BYTES = 3000, 2**20

# Base offset, length, leader epoch and magic: what all message formats start with.
_START = struct.Struct(">qiib")
# Then the CRC, attributes, last offset delta, first and highest timestamp, producer id and record count.
_REST = struct.Struct(">Ihiqqq6xi")
_LENGTH_END, _CRC_END, _HEADER_END = 12, 21, _START.size + _REST.size
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20

_NO_DATA: Bytes = np.zeros(0, np.uint8)


class Records(NamedTuple):
    """Records of one partition, as a column for each field. A null key or value has the size `ABSENT`."""

    offset: Ints
    timestamp: Ints
    """Milliseconds since 1970."""
    key: Texts
    value: Texts
    headers: Texts
    """Each record's headers, still in Kafka's encoding. `parse_headers` decodes them."""

    def take(self, rows: Ints | slice) -> "Records":
        texts = self.key.take(rows), self.value.take(rows), self.headers.take(rows)
        return Records(self.offset[rows], self.timestamp[rows], *texts)

    def pairs(self) -> Iterator[tuple[bytes, bytes | None]]:
        """Each key and value as Python objects. A null key reads as an empty one."""
        return zip((key or b"" for key in as_bytes(self.key)), as_bytes(self.value), strict=True)


_NO_RECORDS = Records(np.zeros(0, np.int64), np.zeros(0, np.int64), *[Texts.absent(0)] * 3)


class BatchTooLarge(Failure):
    """A batch was skipped, as it unpacks to more than the limit. Reading can go on after it."""

    def __init__(self, first: int, last: int, batch: bytes) -> None:
        limit = UNPACKED_BYTES_MAX >> 20
        super().__init__(f"the batch of offsets {first} to {last} unpacks to more than {limit} MiB")
        self.first, self.last, self.batch = first, last, batch


class Fetched:
    """The committed records of one fetch from a position on, unpacked as they are taken.

    `aborted` has the producer id and first offset of each aborted transaction in the fetch.
    """

    def __init__(self, data: bytes, position: int, aborted: list[tuple[int, int]], epoch: int = -1) -> None:
        self.position, self.epoch = position, epoch
        """The next offset to take, and the leader epoch of the record before it."""
        self.end, self.end_epoch = position, epoch
        """The same for the end of what has been unpacked, which may be ahead of what has been taken."""
        self.broker_timestamps = False
        """Whether any batch unpacked so far has the broker's timestamps (LogAppendTime)."""
        self.large = False
        """Whether the next records are in a large batch, as compression.py defines it."""
        self.admitted = False
        """Whether `FetchMemory` lets that batch be unpacked. Until then `take` gives no records."""
        self._packed = memoryview(data)
        self._aborted, self._aborting = sorted(aborted, key=lambda pair: -pair[1]), set[int]()
        self._data = _NO_DATA
        self._sources: list[tuple[int, memoryview]] = []
        """The codec and the packed records of each batch in `_data`."""
        self._batches, self._cursor = np.zeros((0, 5), np.int64), np.zeros(3, np.int64)

    @property
    def unpacked(self) -> bool:
        """Whether no whole batch is left to unpack. A fetch may end in part of one."""
        packed = self._packed
        return len(packed) < _START.size or len(packed) < _LENGTH_END + _START.unpack_from(packed)[1]

    @property
    def exhausted(self) -> bool:
        return self._all_taken and self.unpacked

    @property
    def waiting(self) -> bool:
        return self.large and not self.admitted

    @property
    def unpacked_bytes(self) -> int:
        return len(self._data)

    def drop(self) -> None:
        """Free the unpacked records. `take` unpacks again those that it still needs."""
        self._data, self.admitted = _NO_DATA, False

    def take(self, count: int = STEP_RECORDS, size: int = STEP_BYTES) -> Records:
        """The next records, which may be none: at most `count`, ending with one that reaches `size` bytes."""
        if self.waiting:
            return _NO_RECORDS
        if self._all_taken:
            self._unpack()
        elif not self.unpacked_bytes:
            parts = [decompress(*source, large=self.large) for source in self._sources]
            self._data = _joined(list(filter(None, parts)))
        data, start = self._data, self._cursor[2]
        fields, found = _fields(data, self._batches, self._cursor, self.position, count, size)
        if self.large and self._cursor[2] - start <= ORDINARY_BYTES_MAX:
            data = data[start : self._cursor[2]].copy()  # A view would keep the whole batch in memory.
            fields[2::2] -= start
        offset, timestamp, *spans = fields[:, :found]
        records = Records(offset, timestamp, *(Texts(data, *spans[i : i + 2]) for i in (0, 2, 4)))
        if self._all_taken:
            self.position, self.epoch, self._data = self.end, self.end_epoch, _NO_DATA
            self._sources = []
            if self.unpacked:
                self._packed = memoryview(b"")  # Even an empty slice would keep the whole fetch.
            if self.admitted:
                self.large = self.admitted = False
        elif len(offset):
            batch = np.searchsorted(self._batches[:, 0], offset[-1], side="right") - 1
            self.position, self.epoch = int(offset[-1]) + 1, int(self._batches[batch, 4])
        return records

    @property
    def _all_taken(self) -> bool:
        return bool(self._cursor[0] == len(self._batches))

    def _unpack(self) -> None:
        """Check and decompress the next ordinary batches, or one large one, skipping aborted transactions."""
        parts, size, batches, self._sources = list[memoryview](), 0, list[tuple[int, ...]](), []
        for _ in range(1 if self.large else _AHEAD_BATCHES):
            if self.unpacked or size >= _AHEAD_BYTES:
                break
            base, length, epoch, magic = _START.unpack_from(self._packed)
            if magic != 2:
                raise Failure(f"offset {base} is in Kafka's message format {magic}; betarank reads format 2")
            batch = self._packed[: _LENGTH_END + length]
            crc, attributes, last, first_time, last_time, producer, count = _REST.unpack_from(
                batch, _START.size
            )
            if crc32c(batch[_CRC_END:]) != crc:
                raise Transient(f"the batch at offset {base} does not match its checksum")
            source = attributes & _CODEC, batch[_HEADER_END:]
            payload: memoryview | None = batch[:0]
            if self._counts(batch, base + last, attributes, producer, count):
                payload = decompress(*source, large=self.large)
            if payload is None and not self.large:
                self.large = not batches  # It is large. Any batches before it are taken first.
                break
            self._packed = self._packed[len(batch) :]
            if base + last >= self.end:
                self.end, self.end_epoch = base + last + 1, epoch
            if payload is None:
                first, self.position, self.epoch = max(base, self.position), self.end, epoch
                self.large = self.admitted = False
                raise BatchTooLarge(first, base + last, bytes(batch))
            if payload:
                by_broker = bool(attributes & _APPEND_TIME)
                self.broker_timestamps |= by_broker
                batches.append((base, count, last_time if by_broker else first_time, by_broker, epoch))
                self._sources.append(source)
                parts.append(payload)
                size += len(payload)
        self._data, self._batches = _joined(parts), np.array(batches, np.int64).reshape(-1, 5)
        self._cursor[:] = 0

    def _counts(self, batch: memoryview, last: int, attributes: int, producer: int, count: int) -> bool:
        """Whether a batch holds committed records. It also tracks which producers' transactions are aborted.

        Compaction can leave a batch with no records, even the batch of a transaction marker.
        """
        while self._aborted and self._aborted[-1][1] <= last:
            self._aborting.add(self._aborted.pop()[0])
        if attributes & _CONTROL:
            if count and _is_abort(bytearray(batch[_HEADER_END:])):
                self._aborting.discard(producer)
            return False
        return count > 0 and not (attributes & _TRANSACTIONAL and producer in self._aborting)


def as_bytes(texts: Texts) -> list[bytes | None]:
    """Keys, values or headers as Python objects."""
    data, spans = texts.data.data, zip(texts.start.tolist(), texts.size.tolist(), strict=True)
    return [bytes(data[start : start + size]) if size >= 0 else None for start, size in spans]


def parse_headers(wire: bytes) -> list[Header]:
    data = bytearray(wire or b"\0")
    count, at = decode_varint(data, 0)
    parts: list[bytes | None] = []
    for _ in range(2 * count):
        size, at = decode_varint(data, at)
        parts.append(wire[at : at + size] if size >= 0 else None)
        at += max(size, 0)
    return [
        ((name or b"").decode(errors="replace"), value)
        for name, value in zip(parts[::2], parts[1::2], strict=True)
    ]


def _joined(parts: list[memoryview]) -> Bytes:
    """The parts as one array. A single part, which may be large, is not copied if it is writable.

    The array is always writable, as numba would compile its kernels again for a read-only one.
    """
    if len(parts) == 1 and not parts[0].readonly:
        return np.frombuffer(parts[0], np.uint8)
    return np.frombuffer(bytearray().join(parts), np.uint8)


def _is_abort(marker: bytearray) -> bool:
    """A transaction marker's key is a version and a type, of two bytes each. The type of an abort is 0.

    The fields before the key have no fixed size: compaction lengthens the timestamp (KIP-534).
    """
    at = decode_varint(marker, 0)[1] + 1  # The length and the attributes.
    for _ in ("timestamp", "offset", "key size"):
        at = decode_varint(marker, at)[1]
    return marker[at + 2 : at + 4] == b"\0\0"


@kernel
def _fields(
    data: Bytes, batches: Ints, cursor: Ints, position: int, count: int, size: int
) -> tuple[Ints, int]:
    """Parse records from `cursor` on, skipping those before the offset `position`, and advance the cursor.

    It returns a table and the number of records in it. The table has a column for each record and eight rows:
    the offset and the timestamp, then the start and size of the key, of the value and of the headers.

    A row of `batches` has a base offset, a record count, a timestamp, whether all records share that
    timestamp, and a leader epoch. `cursor` is the next record's batch, its number within that batch and its
    position in `data`.
    """
    out, row = np.empty((8, min(count, len(data))), np.int64), 0
    batch, number, at = cursor[0], cursor[1], cursor[2]
    while batch < len(batches) and row < count and size > 0:
        length, at = get_varint(data, at)
        end = at + length
        if not at < end <= len(data):
            raise ValueError("a record runs past the end of its batch")
        time, at = get_varint(data, at + 1)  # After the attributes.
        delta, at = get_varint(data, at)
        out[0, row] = batches[batch, 0] + delta
        out[1, row] = batches[batch, 2] + (0 if batches[batch, 3] else time)
        for field in (2, 4):
            field_size, at = get_varint(data, at)
            out[field, row], out[field + 1, row] = at, field_size
            at += max(field_size, 0)
        if not 0 <= at <= end:
            raise ValueError("a record's fields run past its end")
        out[6, row], out[7, row] = at, end - at
        if out[0, row] >= position:
            row, size = row + 1, size - length
        at, number = end, number + 1
        if number == batches[batch, 1]:
            batch, number = batch + 1, 0
    cursor[0], cursor[1], cursor[2] = batch, number, at
    return out, row

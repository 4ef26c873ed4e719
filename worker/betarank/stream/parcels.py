"""The records of the forwarded topic. Each is a parcel of many records from one partition of the votes topic.

Its key is the changelog's topic id. If the changelog has been recreated since, these records would be
forwarded a second time.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.texts import ABSENT, Texts
from betarank.kafka.records import Records
from betarank.state.clock import TICKS_A_MILLISECOND
from betarank.stream.rejected import KEY_BYTES_MAX

# Bytes of records in one parcel, give or take one record.
PARCEL_BYTES = 500_000


class _Parcel(msgspec.Struct):
    """In MessagePack. Numbers are little-endian, of 64 bits."""

    partition: int
    numbers: bytes
    """All offsets, then the sizes of all keys, values and headers."""
    texts: list[bytes]
    """The keys, the values and the headers, each with a newline between."""
    times: bytes = b""
    """The event times. Release 0.1.0 wrote none."""


def pack(origin: int, records: Records, times: Ints) -> Iterator[bytes]:
    records = records._replace(key=_if_small(records.key), headers=_if_small(records.headers))
    sizes: Ints = records.key.size + records.value.size + records.headers.size + 48
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // PARCEL_BYTES)) + 1
    for rows in np.split(np.arange(len(sizes)), cuts):
        offset, _, *texts = records.take(rows)
        numbers = np.concatenate([offset, *(column.size for column in texts)]).astype("<i8").tobytes()
        joined = [column.joined() for column in texts]
        yield msgspec.msgpack.encode(_Parcel(origin, numbers, joined, times[rows].astype("<i8").tobytes()))


def unpack(value: bytes, timestamp: int) -> tuple[int, Records, Ints]:
    """The partition that they came from, the records and their times. They get the parcel's timestamp."""
    parcel = msgspec.msgpack.decode(value, type=_Parcel)
    offset, *sizes = np.frombuffer(parcel.numbers, "<i8").reshape(4, -1).astype(np.int64)
    records = Records(offset, np.full(len(offset), timestamp), *map(Texts.unjoin, parcel.texts, sizes))
    times = np.frombuffer(parcel.times, "<i8").astype(np.int64)
    return parcel.partition, records, times if len(times) else records.timestamp * TICKS_A_MILLISECOND


def _if_small(texts: Texts) -> Texts:
    return texts._replace(size=np.where(texts.size > KEY_BYTES_MAX, ABSENT, texts.size))

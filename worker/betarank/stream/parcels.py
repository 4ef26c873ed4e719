"""The records of the forwarded topic. Each is a parcel of many records from one partition of the votes topic.

Its key is the changelog's topic id. If the changelog has been recreated since, these records would be
forwarded a second time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.texts import ABSENT, Texts
from betarank.events.batch import Batch
from betarank.events.partitioner import partitions_of
from betarank.kafka.records import Records
from betarank.state.clock import TICKS_A_MILLISECOND
from betarank.stream.rejected import KEY_BYTES_MAX

# Bytes of records in one parcel, give or take one record.
PARCEL_BYTES = 500_000


class _Packed(msgspec.Struct):
    """In MessagePack. Numbers are little-endian, of 64 bits."""

    partition: int
    numbers: bytes
    """All offsets, then the sizes of all keys, values and headers."""
    texts: list[bytes]
    """The keys, the values and the headers, each with a newline between."""
    times: bytes = b""
    """The event times. Release 0.1.0 wrote none, and no checkpoint."""
    checkpoint: int | None = None


class Parcel(NamedTuple):
    origin: int
    """The partition of the votes topic that the records came from."""
    checkpoint: int | None
    """The sender's as it read them, so every later one has committed this parcel."""
    records: Records
    times: Ints


def route(batch: Batch, partitions: int, here: int = -1) -> dict[int, Ints]:
    """The rows for each partition but this one. An event goes to its thread's, or with none to all."""
    homes, to_all = partitions_of(batch.thread, partitions), batch.about_voters
    away = (homes != here) & batch.about_threads
    if not (away | to_all).any():
        return {}
    targets = range(partitions) if to_all.any() else np.unique(homes[away]).tolist()
    return {each: np.flatnonzero(to_all | (away & (homes == each))) for each in targets if each != here}


def pack(parcel: Parcel, rows: Ints) -> Iterator[bytes]:
    """These rows of it, as one record or more."""
    records = parcel.records
    records = records._replace(key=_if_small(records.key), headers=_if_small(records.headers))
    sizes: Ints = (records.key.size + records.value.size + records.headers.size)[rows] + 48
    for some in np.split(rows, np.flatnonzero(np.diff(np.cumsum(sizes) // PARCEL_BYTES)) + 1):
        offset, _, *texts = records.take(some)
        numbers = np.concatenate([offset, *(column.size for column in texts)]).astype("<i8").tobytes()
        joined, times = [column.joined() for column in texts], parcel.times[some].astype("<i8").tobytes()
        yield msgspec.msgpack.encode(_Packed(parcel.origin, numbers, joined, times, parcel.checkpoint))


def unpack(value: bytes, timestamp: int) -> Parcel:
    """Its records get its timestamp."""
    packed = msgspec.msgpack.decode(value, type=_Packed)
    offset, *sizes = np.frombuffer(packed.numbers, "<i8").reshape(4, -1).astype(np.int64)
    records = Records(offset, np.full(len(offset), timestamp), *map(Texts.unjoin, packed.texts, sizes))
    times = np.frombuffer(packed.times, "<i8").astype(np.int64)
    times = times if len(times) else records.timestamp * TICKS_A_MILLISECOND
    return Parcel(packed.partition, packed.checkpoint, records, times)


def _if_small(texts: Texts) -> Texts:
    return texts._replace(size=np.where(texts.size > KEY_BYTES_MAX, ABSENT, texts.size))

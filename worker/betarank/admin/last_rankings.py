"""The last record of each group in the rankings topic, for one partition of the state.

They are kept in a temporary store, which sorts them by thread and parent.
"""

from collections.abc import Iterator
from itertools import chain, groupby

import msgspec
from xxhash import xxh3_128_digest

from betarank.admin.kafka_access import unless_stuck
from betarank.disk.local_store import Bookmark, LocalStore
from betarank.events.partitioner import homes_of, overlapping
from betarank.events.ranking import KEY_SEPARATOR, VERSION_HEADER, Ranking
from betarank.kafka.cluster import REQUEST_SECONDS, Cluster, Topic
from betarank.kafka.reader import Reader
from betarank.kafka.records import parse_headers
from betarank.state.changelog import scan_all
from betarank.stream.layout import Layout

Group = tuple[str, str]
"""A thread and a parent, which is empty at the top level."""

OVERTAKEN = object()
"""Stands for a ranking that is newer than the state that it would be compared with.

An older record of that group can't be used either, as compaction may have removed the one that matches.
"""

# Bytes of a key that stay as they are. A hash replaces the rest of a longer key, as LMDB takes only 511.
_KEY_BYTES = 480
# Bytes of records that wait in memory, so that a busy group is stored once and not for each of its records.
_WAITING_BYTES_MAX = 2**23
# Bytes that a waiting record takes besides its key and value.
_RECORD_BYTES = 200
# Records read back at once. Each has at most 1 MB.
_RECORDS_AT_ONCE = 32

_decode_ranking = msgspec.json.Decoder(Ranking).decode
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(tuple[Group, bytes | None]).decode


class LastRankings:
    def __init__(
        self, cluster: Cluster, topic: Topic, layout: Layout, partition: int, store: LocalStore
    ) -> None:
        numbers = overlapping(partition, layout.partitions, layout.rankings)
        self.readers = [Reader(cluster, topic, number, REQUEST_SECONDS) for number in numbers]
        self._layout, self._partition, self._store = layout, partition, store

    async def catch_up(self, checkpoint: int | None = None) -> None:
        """Read to the end. A group with a record newer than the checkpoint becomes `OVERTAKEN`."""
        for reader in self.readers:
            await unless_stuck(reader, self._read(reader, checkpoint))

    async def _read(self, reader: Reader, checkpoint: int | None) -> None:
        waiting, size = dict[bytes, object](), 0
        first, end = await reader.bounds()
        reader.position = max(reader.position, first)
        while reader.position < end or reader.behind:
            records = await reader.read()
            for row, (key, value) in enumerate(records.pairs()):
                if key not in waiting:
                    size += _RECORD_BYTES + len(key)
                elif isinstance(replaced := waiting[key], bytes):
                    size -= len(replaced)
                is_newer = checkpoint is not None and _version(value, records.headers.at(row)) > checkpoint
                waiting[key], size = OVERTAKEN if is_newer else value, size + len(value or b"")
            if size > _WAITING_BYTES_MAX:
                self._write(waiting)
                waiting, size = {}, 0
        self._write(waiting)

    def __iter__(self) -> Iterator[tuple[Group, object]]:
        """The groups in order, each with its `Ranking`, `OVERTAKEN`, or the bytes of what is no ranking."""
        for value in self._values_in_order():
            group, record = _unpack(value)
            yield group, OVERTAKEN if record is None else _parse(record) or record

    def _values_in_order(self) -> Iterator[bytes]:
        records = chain.from_iterable(scan_all(self._store, b"", _RECORDS_AT_ONCE))
        for start, alike in groupby(records, lambda record: record[0][:_KEY_BYTES]):
            if len(start) < _KEY_BYTES:
                yield next(alike)[1]
            else:  # Long keys that begin alike are stored in the order of their hashes, so sort them here.
                for group in sorted(_unpack(value)[0] for _, value in alike):
                    yield from filter(None, self._store.get([_stored_key(group)]))

    def _write(self, waiting: dict[bytes, object]) -> None:
        records, partitions = {}, self._layout.partitions
        homes = homes_of([key.partition(KEY_SEPARATOR)[0] for key in waiting], partitions)
        for (key, value), home in zip(waiting.items(), homes, strict=True):
            if home != self._partition and partitions != self._layout.rankings:
                continue  # Since a resize, other partitions write here too.
            thread, _, parent = key.decode(errors="replace").replace("\0", "\ufffd").partition("\x1f")
            packed = _pack(((thread, parent), None if value is OVERTAKEN else value))
            records[_stored_key((thread, parent))] = None if value is None else packed
        self._store.write(list(records.items()), Bookmark(0, 0))


def _stored_key(group: Group) -> bytes:
    key = "\0".join(group).encode()
    return key if len(key) <= _KEY_BYTES else key[:_KEY_BYTES] + xxh3_128_digest(key)


def _version(value: bytes | None, headers: bytes) -> int:
    if value is None:
        version = dict(parse_headers(headers)).get(VERSION_HEADER) or b""
        return int(version) if version.isdigit() else 0
    ranking = _parse(value)
    return ranking.version if ranking else 0


def _parse(value: bytes) -> Ranking | None:
    try:
        return _decode_ranking(value)
    except (msgspec.DecodeError, UnicodeError):
        return None

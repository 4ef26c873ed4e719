"""Finding out how far a send got, so that it can be finished with nothing written twice.

Each record of a send has a header with its producer's id. A token holds that id, and where each partition
ended before the first write. A partition always gets the same records in the same order, so their count
says how many to skip.

A query's rows may change or come in another order. If the records in the topic are no longer the first of
its events, all are sent again, except for those that would count twice: the votes with no voter.
"""

import asyncio
import base64
import time
import zlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

import msgspec
import numpy as np

from betarank.admin.routing import Step
from betarank.columns.arrays import Ints
from betarank.columns.texts import Texts
from betarank.errors import BadInput, Failure
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.reader import OutOfRange, Reader
from betarank.kafka.records import BatchTooLarge, Header
from betarank.kafka.resumable import Identity

T = TypeVar("T")

# Seconds to wait for a partition that has no leader, or an open transaction in the way. Someone is waiting.
PATIENCE_SECONDS = 30
# Partitions read concurrently. Each holds a connection and a fetch.
READERS_MAX = 12

_HEADER_NAME = "betarank.send"


class Token(NamedTuple):
    """All that a later process needs to finish a send. It stays the same however often it is interrupted."""

    topic_id: str
    producer: Identity
    file_checksum: int | None
    """None for a query."""
    starts: list[int]
    """Each partition's end offset before the first write."""

    def __str__(self) -> str:
        packed = zlib.compress(msgspec.msgpack.encode(self))  # Its checksum shows a slip in copying.
        return base64.urlsafe_b64encode(packed).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            return msgspec.msgpack.decode(zlib.decompress(base64.urlsafe_b64decode(text + "==")), type=cls)
        except (ValueError, zlib.error, msgspec.DecodeError):
            raise BadInput("--resume must be a token that `send` has printed: copy all of it") from None


def header_of(producer: Identity) -> Header:
    return _HEADER_NAME, b"%d" % producer.id


@dataclass
class _Values:
    """The number and the checksum of some records' values."""

    count: int = 0
    checksum: int = 0

    def add(self, count: int, lines: bytes) -> None:
        if count:
            self.count, self.checksum = self.count + count, zlib.crc32(lines + b"\n", self.checksum)


class _Differs(BadInput):
    """The records in the topic are not the first of these events."""


class Written:
    """The records of earlier tries that the votes topic holds, as a count and checksum for each partition."""

    def __init__(self, found: list[_Values]) -> None:
        self.counts = [values.count for values in found]
        self._found, self._skipped = found, [_Values() for _ in found]
        self._expected = [replace(values) for values in found]

    def is_start_of(self, steps: Iterable[Step]) -> bool:
        trial = Written(self._found)
        try:
            if not any(trial.rest_of(step).values for step in steps):
                trial.check_all_skipped()
        except _Differs:
            return False
        return True

    def rest_of(self, step: Step) -> Step:
        """What is left to write of the next step.

        A step began only when the last was complete. So nothing is left until all that was found has been
        skipped and compared, and a mismatch shows before the first write.
        """
        keys, values = {}, {}
        for partition, own in step.values.items():
            skipped = self._skipped[partition]
            count = min(len(own), self.counts[partition] - skipped.count)
            skipped.add(count, b"\n".join(own[:count]))
            if count < len(own):
                keys[partition], values[partition] = step.keys[partition][count:], own[count:]
        if values:
            self.check_all_skipped()
        return Step(keys, values, step.about_voters)

    def check_all_skipped(self) -> None:
        if self._skipped != self._found:
            raise _Differs(
                "the events of that send differ from these, so nothing was sent: give the same --columns, "
                "--thread and other options as then, and keep the file's name if it names the thread"
            )

    def add(self, step: Step) -> None:
        """Take note of what this try has written."""
        for partition, own in step.values.items():
            self._expected[partition].add(len(own), b"\n".join(own))

    def check_against(self, now: "Written") -> None:
        """Fail unless the topic now holds just what was found and what this try wrote.

        Kafka drops a write as a duplicate by its sequence number alone. So if an earlier try was still
        writing other events, some of ours may have been dropped.
        """
        if now._found != self._expected:
            raise Failure("an earlier try of this send was still writing other rows: make sure it has ended")


class AnonymousVotes:
    """The votes with no voter that earlier tries have written. Equal ones take the memory of one."""

    def __init__(self) -> None:
        self._counts = Counter[bytes]()

    def add(self, values: Texts) -> None:
        self._counts.update(filter(_is_anonymous_vote, values.lines()))

    def check_all_among(self, steps: Iterable[Step]) -> None:
        """Fail if the query no longer gives one of them: a changed row would count as it was and as it is."""
        gone = self._counts.copy()
        for step in steps:
            gone.subtract(value for own in step.values.values() for value in own if value in gone)
        if gone := +gone:
            raise BadInput(
                f"that send wrote votes with no voter that the query no longer gives: {gone.total():,}, "
                f"such as {next(iter(gone)).decode()}. They may now stand in other rows and count twice, so "
                "nothing was sent. Give the same options as then, and a query that has those votes too"
            )

    def rest_of(self, step: Step) -> Step:
        keys, values = {}, {}
        for partition, own in step.values.items():
            if rows := [row for row, value in enumerate(own) if not self._take(value)]:
                keys[partition] = [step.keys[partition][row] for row in rows]
                values[partition] = [own[row] for row in rows]
        return Step(keys, values, step.about_voters)

    def _take(self, value: bytes) -> bool:
        if is_written := self._counts.get(value, 0) > 0:
            self._counts[value] -= 1
        return is_written


def _is_anonymous_vote(value: bytes) -> bool:
    """An id can't be mistaken for these field names, as any quote in it is escaped."""
    return b',"vote":' in value and b',"voter":' not in value


async def end_offsets(cluster: Cluster, votes: Topic) -> list[int]:
    async def end(reader: Reader) -> int:
        return (await reader.bounds())[1]

    return await _on_each_partition(cluster, votes, end)


async def find_written(
    cluster: Cluster, votes: Topic, token: Token, see: Callable[[Texts], None] = lambda _: None
) -> Written:
    """Find the records that earlier tries of this send wrote. `see` is called with their values."""
    if (votes.id, len(votes.leaders)) != (token.topic_id, len(token.starts)):
        raise Failure(
            f"that send went to another topic than this {votes.name}, or its partition count has changed: "
            "check --prefix and --brokers"
        )
    return Written(await _on_each_partition(cluster, votes, lambda reader: _find(reader, token, see)))


async def _find(reader: Reader, token: Token, see: Callable[[Texts], None]) -> _Values:
    found, header = _Values(), header_of(token.producer)
    first, end = await reader.bounds()
    reader.position, moved = token.starts[reader.partition], time.monotonic()
    try:
        if not first <= reader.position <= end:
            raise OutOfRange(reader.name)
        while (position := reader.position) < end:
            try:
                records = await reader.read()
            except BatchTooLarge:  # Another producer's.
                continue
            values = records.value.take(_rows_with_only(header, records.headers))
            found.add(len(values.size), values.joined())
            see(values)
            if reader.position > position:
                moved = time.monotonic()
            elif time.monotonic() - moved > PATIENCE_SECONDS:
                raise Failure(
                    f"cannot read {reader.name} past offset {position}, where another producer has a "
                    "transaction open: try again when that has ended"
                )
    except OutOfRange:
        raise Failure(
            f"{reader.name} has lost the records from offset {reader.position} on, to retention or "
            "deletion, so nothing tells how far that send got. Without --resume, any of its votes that have "
            "no voter would count twice"
        ) from None
    return found


def _rows_with_only(header: Header, headers: Texts) -> Ints:
    name, value = header[0].encode(), header[1] or b""
    # The count of headers, then each text after its size. A varint below 64 is one byte: twice the number.
    wire = np.frombuffer(bytes([2, 2 * len(name), *name, 2 * len(value), *value]), np.uint8)
    rows = np.flatnonzero(headers.size == len(wire))
    for at, byte in enumerate(wire):
        rows = rows[headers.data[headers.start[rows] + at] == byte]
    return rows


async def _on_each_partition(
    cluster: Cluster, topic: Topic, job: Callable[[Reader], Awaitable[T]]
) -> list[T]:
    turns = asyncio.Semaphore(READERS_MAX)

    async def on(partition: int) -> T:
        async with turns:
            with closing(Reader(cluster, topic, partition, PATIENCE_SECONDS)) as reader:
                return await job(reader)

    return await asyncio.gather(*map(on, range(len(topic.leaders))))

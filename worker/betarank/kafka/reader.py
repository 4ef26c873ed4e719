"""Reading one partition of one topic by position, committed records only."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection

from betarank.errors import Failure
from betarank.kafka import requests
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.errors import Transient, kafka_errors, raise_for
from betarank.kafka.fetch_memory import FETCH_BYTES
from betarank.kafka.log_filters import COMPLAINT_SECONDS
from betarank.kafka.records import STEP_BYTES, STEP_RECORDS, Fetched, Records
from betarank.kafka.requests import EARLIEST, LATEST
from betarank.kafka.topics import same_topic

log = logging.getLogger(__name__)

# Bytes in a fetch under a quota, at least. A broker always sends one whole batch.
_FETCH_BYTES_MIN = 2**12
# Milliseconds that a fetch waits for a first record. Longer waits make an idle worker cheaper.
FETCH_WAIT_MS = 5000

T = TypeVar("T")


class OutOfRange(Exception):
    """The partition holds nothing at this position, and never will."""


class Truncated(OutOfRange):
    """Records that were read are no longer in the partition, and others may have their offsets."""

    def __init__(self, name: str, offset: int) -> None:
        super().__init__(f"{name} was cut back to offset {offset}")
        self.offset = offset


class _Answer(NamedTuple):
    fetched: Fetched
    high_watermark: int
    stable: int
    """The last stable offset: where the first open transaction starts."""


class Reader:
    """It has a connection of its own, as a broker answers nothing else on one while a fetch waits."""

    def __init__(
        self, cluster: Cluster, topic: Topic, partition: int, retry_seconds: float | None = None
    ) -> None:
        """A failed request is retried for `retry_seconds`, or without end if that is None."""
        self.cluster, self.topic, self.partition = cluster, topic, partition
        self._retry_seconds = retry_seconds
        self.name = f"{topic.name}[{partition}]"
        self.end = 0
        """The high watermark at the last fetch."""
        self.behind = False
        """Whether the last fetch left committed records unread."""
        self.fetched = Fetched(b"", 0, [])
        """The fetch that is being read."""
        self._fetching: asyncio.Task[_Answer] | None = None
        self._prefetching: asyncio.Task[_Answer] | None = None
        self._connection: AIOKafkaConnection | None = None
        self._leader_epoch, self._validated, self._fetch_bytes = -1, False, FETCH_BYTES

    @property
    def position(self) -> int:
        return self.fetched.position

    @position.setter
    def position(self, offset: int) -> None:
        self.seek(offset)

    @property
    def lag(self) -> int:
        return max(self.end - self.position, 0)

    def seek(self, offset: int, epoch: int = -1) -> None:
        """Go on from this offset. `epoch` is the leader epoch of the record before it, if that is known."""
        if self._fetching:
            self.close()
        self.fetched, self._validated = Fetched(b"", offset, [], epoch), False

    async def resume(self, offset: int, epoch: int, first: int, end: int) -> str | None:
        """Seek to a stored position, or as near as the partition's `bounds` allow.

        If records were lost to retention or truncation, it returns words that say so.
        """
        if offset < first:
            self.seek(first)
            return f"has lost offsets {offset} to {first - 1} unread, to retention or deletion"
        if self.cluster.settings.accept_gap and self.cluster.newest_epoch(self.topic, self.partition) < epoch:
            epoch = -1  # A cluster that was restored from a backup has never heard of it.
        self.seek(offset, epoch)
        try:
            await self.validate()
        except Truncated as cut:
            end = max(first, cut.offset)
        if offset <= end:
            return None
        self.seek(end)
        return f"was cut back from offset {offset} to {end}, so later votes may be lost"

    def fetching(self) -> "asyncio.Task[_Answer]":
        """The fetch under way, started if need be. Once it is done, `poll` won't wait for the broker."""
        self._fetching = self._fetching or self._start_fetch()
        return self._fetching

    async def read(self, count: int = STEP_RECORDS, size: int = STEP_BYTES) -> Records:
        """The next records, which may be none. The limits are those of `Fetched.take`."""
        while True:
            records = await self.poll(count, size)
            if not self.fetched.waiting:
                return records

    async def poll(self, count: int, size: int) -> Records:
        """Like `read`, but if a large batch must wait for memory, it returns no records at once.

        The task of `fetching` then waits until that batch may be unpacked.
        """
        fetch_memory = self.cluster.fetch_memory
        self.fetched, self.end, stable = answer = await self.fetching()
        await self.cluster.scheduler.wait()
        try:
            return fetch_memory.take(self.fetched, count, size)
        finally:
            self.behind = self.position < stable
            more = self.fetched.unpacked and self.fetched.end < stable
            if more and not self._prefetching and fetch_memory.may_prefetch(self):
                self._prefetching = self._start_fetch()  # The broker works while we do.
            if self.fetched.waiting:
                self._fetching = asyncio.create_task(self._once_admitted(answer))
            elif self.fetched.exhausted:
                self._fetching, self._prefetching = self._prefetching, None
                fetch_memory.prefetching.discard(self)

    async def bounds(self) -> tuple[int, int]:
        """The first offset and the high watermark. The watermark in a new leader's fetch can be too low."""
        first, self.end = await self.offset_at(EARLIEST), await self.offset_at(LATEST)
        return first, self.end

    async def offset_at(self, timestamp: int) -> int:
        """The offset of the first record from this time on, or -1 if there is none."""
        if self._fetching:
            self.close()

        async def ask() -> int:
            response = await self._send(requests.offsets_at(self.topic.name, [self.partition], timestamp))
            return requests.offsets_in(response)[self.partition]

        return await self._retrying(ask)

    async def validate(self) -> None:
        """Raise `Truncated` unless the partition still has what was read. Fetches check that too."""
        await self._retrying(lambda: self._validate(self.position, self.fetched.epoch))

    def close(self) -> None:
        """Drop the connection and all that was fetched, but keep the position. Reading can go on later."""
        for task in (self._fetching, self._prefetching):
            if task and not task.cancel() and not task.cancelled():
                task.exception()  # Retrieve it, so that asyncio doesn't log it.
        self._fetching = self._prefetching = None
        self.cluster.fetch_memory.release(self.fetched)
        self.cluster.fetch_memory.readers.discard(self)
        self.cluster.fetch_memory.prefetching.discard(self)
        self.fetched = Fetched(b"", self.position, [], self.fetched.epoch)
        self._disconnect()

    async def _once_admitted(self, answer: _Answer) -> _Answer:
        await self.cluster.fetch_memory.admit(answer.fetched)
        return answer

    def _start_fetch(self) -> "asyncio.Task[_Answer]":
        self.cluster.fetch_memory.readers.add(self)
        offset, epoch = self.fetched.end, self.fetched.end_epoch
        return asyncio.create_task(self._retrying(lambda: self._fetch(offset, epoch)))

    async def _fetch(self, offset: int, epoch: int) -> _Answer:
        if self._leader_epoch < self.cluster.newest_epoch(self.topic, self.partition):
            self._disconnect()  # A leader that is cut off from its cluster never learns that it was replaced.
        await self._validate(offset, epoch)
        while True:
            place = self.topic.name, self.partition, self._leader_epoch, offset
            self._fetch_bytes = min(self._fetch_bytes, self.cluster.fetch_memory.fetch_bytes)
            response = await self._send(requests.fetch(*place, self._fetch_bytes, FETCH_WAIT_MS))
            raise_for(response.error_code, self.name)
            if response.topics:
                break
            # If an answer would exceed a quota, the broker sends an empty one. While our other readers use
            # some of that quota, a fetch of this size may never fit, so ask for less.
            self._fetch_bytes = max(self._fetch_bytes // 4, _FETCH_BYTES_MIN)
        self._fetch_bytes *= 2
        [(_, [(_, code, high_watermark, stable, _, aborted, _, data)])] = response.topics
        if code == errors.OffsetOutOfRangeError.errno:
            raise OutOfRange(self.name)
        raise_for(code, self.name)
        return _Answer(Fetched(data or b"", offset, aborted or [], epoch), high_watermark, stable)

    async def _validate(self, offset: int, epoch: int) -> None:
        """Ask each new leader whether its log agrees with what we have read (KIP-320)."""
        await self._connect()
        if not self._validated and min(epoch, self._leader_epoch) >= 0:
            if self._leader_epoch < epoch:
                raise Transient(
                    f"its leader is of epoch {self._leader_epoch}, and we have read from epoch {epoch}. If "
                    "Kafka was restored from a backup, start once with --accept-gap"
                )
            request = requests.end_of_epoch(self.topic.name, self.partition, self._leader_epoch, epoch)
            [(_, [(code, _, _, end)])] = (await self._send(request)).topics
            raise_for(code, self.name)
            if 0 <= end < offset:
                raise Truncated(self.name, end)
        self._validated = True

    async def _retrying(self, ask: Callable[[], Awaitable[T]]) -> T:
        start = complained = time.monotonic()
        try:
            while True:
                try:
                    return await ask()
                except Transient as error:
                    self._disconnect()
                    now = time.monotonic()
                    if self not in self.cluster.failing:
                        start = complained = self.cluster.failing[self] = now
                    if self._retry_seconds is not None and now - start > self._retry_seconds:
                        raise Failure(f"cannot read {self.name}: {error}") from None
                    if now - complained > COMPLAINT_SECONDS:
                        complained = now
                        log.warning("cannot read %s for %.0f s, trying on: %s", self.name, now - start, error)
                await asyncio.sleep(min(0.02 + (now - start) / 4, 1))
        finally:
            self.cluster.failing.pop(self, None)

    async def _send(self, request: Any) -> Any:
        connection = await self._connect()
        with kafka_errors():
            return await connection.send(request)

    async def _connect(self) -> AIOKafkaConnection:
        if self._connection is None:
            topic = same_topic(self.topic, await self.cluster.describe([self.topic.name]))
            self._connection = await self.cluster.connect(topic.leader_of(self.partition))
            self._leader_epoch, self._validated = topic.epochs[self.partition], False
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

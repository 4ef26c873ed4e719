"""Reading from Kafka for a command, where someone waits: a partition of the changelog is copied to disk."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, contextmanager

from betarank.disk.local_store import LocalStore
from betarank.errors import Failure
from betarank.kafka.cluster import REQUEST_SECONDS, Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.reader import OutOfRange, Reader
from betarank.kafka.topics import RESTORE
from betarank.state.audit import audit
from betarank.state.changelog import read_head
from betarank.state.checksums import Damaged
from betarank.state.head import Head
from betarank.stream.replica import Replica
from betarank.stream.status import PartitionStatus

# Seconds to wait behind an open transaction. Kafka aborts that of a dead worker after a minute.
TRANSACTION_SECONDS = 90
# Seconds between two looks at a reader's progress.
_LOOK_SECONDS = 0.2

Progress = Callable[[float], object]
"""Is told the part of a job that is done, from 0 to 1."""


def part_of(progress: Progress, part: int, parts: int) -> Progress:
    """For one of a job's equal parts."""
    return lambda done: progress((part + done) / parts)


class Copy:
    """A partition of the changelog, in a store that began empty."""

    def __init__(self, cluster: Cluster, changelog: Topic, partition: int, store: LocalStore) -> None:
        self.reader, self.store = Reader(cluster, changelog, partition, REQUEST_SECONDS), store
        self._replica = Replica(self.reader, store, math.inf, PartitionStatus())

    async def catch_up(self, progress: Progress = lambda _: None) -> Head | None:
        await unless_stuck(self.reader, self._replica.catch_up(), progress)
        return read_head(self.store)

    async def checked(self, progress: Progress) -> Head:
        """Catch up, and make sure that the copy is whole."""
        with self.blaming_damage():
            head = await self.catch_up(progress)
            audit(self.store, runs=True)
        if not head:
            raise no_state(self.reader.name)
        return head

    @contextmanager
    def blaming_damage(self) -> Iterator[None]:
        try:
            yield
        except Damaged as damage:
            raise Failure(
                f"in {self.reader.name}, {damage}, so its tallies can't be trusted: {RESTORE}"
            ) from None


def no_state(name: str) -> Failure:
    return Failure(f"{name} holds no state: check --prefix, and that a worker has run")


async def find_topics(cluster: Cluster, *roles: str) -> list[Topic]:
    await cluster.greet()
    names = [f"{cluster.settings.prefix}.{role}" for role in roles]
    topics = await cluster.describe(names)
    if missing := [name for name in names if name not in topics]:
        raise Failure(f"{missing[0]} does not exist: check --prefix, and that a worker has run")
    return [topics[name] for name in names]


@contextmanager
def kafka_faults(advice: str) -> Iterator[None]:
    try:
        yield
    except Transient as error:
        raise Failure(f"cannot use Kafka: {error}. {advice}") from None
    except OutOfRange as error:
        raise Failure(f"Kafka removed records while they were read: {error}. {advice}") from None


class Patience:
    """With a reader that should be moving."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._position, self._moved_at = reader, reader.position, time.monotonic()

    def check(self) -> None:
        if self._reader.position != self._position:
            self._position, self._moved_at = self._reader.position, time.monotonic()
        elif time.monotonic() - self._moved_at > TRANSACTION_SECONDS:
            raise Failure(
                f"{self._reader.name} has a transaction hanging at offset {self._position}: see "
                '"A hanging transaction" in docs/operating.md'
            )


async def unless_stuck(
    reader: Reader, reading: Coroutine[None, None, None], progress: Progress = lambda _: None
) -> None:
    with closing(reader):
        task, patience = asyncio.create_task(reading), Patience(reader)
        try:
            while not (await asyncio.wait([task], timeout=_LOOK_SECONDS))[0]:
                progress(min(reader.position / max(reader.end, 1), 1))
                patience.check()
        finally:
            task.cancel()
        task.result()

"""Do the changelog, the rankings topic and SQL agree? One partition at a time is copied to disk and compared.

The changelog is read to its end after SQL's snapshot has begun, so the state is never the older of the two.
Each stored comment says when it last changed, which tells what SQL may still lack.
"""

import asyncio
import gc
import math
import time
from collections.abc import Coroutine
from contextlib import closing
from functools import partial
from itertools import islice

from betarank.admin.differences import differences, mark_differences
from betarank.admin.last_rankings import LastRankings
from betarank.columns.preload import preload
from betarank.disk.folder import temporary_store
from betarank.errors import Failure
from betarank.kafka.cluster import REQUEST_SECONDS, Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.reader import OutOfRange, Reader
from betarank.kafka.topics import partitions_changed
from betarank.order.methods import Method
from betarank.settings import Settings
from betarank.state.audit import audit
from betarank.state.cache import Cache, Limit
from betarank.state.changelog import Changelog
from betarank.state.checksums import Damaged
from betarank.state.head import Head
from betarank.state.keys import HEAD
from betarank.store.database import Mark, Unavailable
from betarank.store.queries import Reader as SqlReader
from betarank.store.queries import Snapshot
from betarank.stream.memory import Memory
from betarank.stream.replica import Replica
from betarank.stream.status import PartitionStatus, Status
from betarank.stream.warm_up import warm_up

# Seconds to wait for SQL while nothing is written to it: enough for another worker to take a partition over.
SQL_DELAY_SECONDS = 30
# Seconds between two looks at SQL's mark meanwhile.
_LOOK_SECONDS = 0.1
# Seconds to wait behind an open transaction. Kafka aborts that of a dead worker after a minute.
TRANSACTION_SECONDS = 90
# Differences named for each partition; the rest are counted.
NAMED_MAX = 20


def verify(settings: Settings) -> list[str]:
    """The differences, in words."""
    with (
        closing(SqlReader(settings.database_url)) as sql,
        asyncio.Runner() as runner,  # It runs only while Kafka is read, so Ctrl-C also ends a comparison.
        Memory(settings.memory, Status()).share(wake=lambda: None) as limit,
    ):
        try:
            return _verify(runner, Cluster(settings), sql, limit)
        except Unavailable as error:
            raise Failure(f"cannot use {error}") from None
        except Transient as error:
            raise Failure(f"cannot read from Kafka: {error}") from None
        except OutOfRange as error:
            raise Failure(f"Kafka removed records while they were read: {error}. Try again") from None


def _verify(runner: asyncio.Runner, cluster: Cluster, sql: SqlReader, limit: Limit) -> list[str]:
    topics = runner.run(_find_topics(cluster))
    with sql.snapshot() as snapshot:
        snapshot.check(cluster.settings.prefix)
    preload([partial(warm_up, cluster.settings)])
    gc.freeze()  # Collections needn't walk the libraries' objects again and again.
    named: list[str] = []
    for partition in range(len(topics[0].leaders)):
        patience = SQL_DELAY_SECONDS / (10 if named else 1)  # If SQL is stuck, it is so everywhere.
        changelog, rankings = (Reader(cluster, topic, partition, REQUEST_SECONDS) for topic in topics)
        with closing(temporary_store()) as first, closing(temporary_store()) as second:
            replica = Replica(changelog, first, math.inf, PartitionStatus())
            try:
                found = _Partition(runner, replica, LastRankings(rankings, second), limit).check(
                    sql, patience
                )
            except Damaged as damage:
                found = [f"in the changelog, {damage}"]
        named += [f"partition {partition}: {difference}" for difference in found]
    return named


async def _find_topics(cluster: Cluster) -> tuple[Topic, Topic]:
    """The changelog and the rankings topic."""
    await cluster.greet()
    names = [f"{cluster.settings.prefix}.{role}" for role in ("changelog", "rankings")]
    topics = await cluster.describe(names)
    if missing := [name for name in names if name not in topics]:
        raise Failure(f"{missing[0]} does not exist: check --prefix, and that a worker has run")
    changelog, rankings = (topics[name] for name in names)
    if len(rankings.leaders) != len(changelog.leaders):
        raise partitions_changed(rankings.name, len(rankings.leaders), len(changelog.leaders))
    return changelog, rankings


class _Partition:
    def __init__(
        self, runner: asyncio.Runner, replica: Replica, in_topic: LastRankings, limit: Limit
    ) -> None:
        self._runner, self._replica, self._in_topic, self._limit = runner, replica, in_topic, limit
        self._number = replica.reader.partition

    def check(self, sql: SqlReader, patience: float) -> list[str]:
        """The long reads come first, so that SQL's snapshot is held only for the comparison."""
        self._read(self._in_topic.reader, self._in_topic.catch_up())
        head = self._read_changelog()
        audit(self._replica.store, runs=True)
        if not head:
            return ["no worker has run on it yet"]
        changed, last_mark, deadline = head.changed, None, time.monotonic() + patience
        while True:
            with sql.snapshot() as snapshot:
                snapshot.check_format()
                mark = snapshot.mark(self._number)
                if mark and mark.identity == head.identity and mark.latest > head.checkpoint:
                    head = self._read_changelog() or head
                if (
                    mark != last_mark
                ):  # A rebuild can take any time, and its checkpoint rises only at its end.
                    last_mark, deadline = mark, time.monotonic() + patience
                needed = max(changed, head.reranked)
                if mark and (mark.checkpoint >= needed or mark.identity != head.identity):
                    return self._compare(head, snapshot, mark, needed)
                if time.monotonic() > deadline:
                    return self._compare(head, snapshot, mark, needed)
            time.sleep(_LOOK_SECONDS)

    def _compare(self, head: Head, snapshot: Snapshot, mark: Mark | None, needed: int) -> list[str]:
        self._read(self._in_topic.reader, self._in_topic.catch_up(head.checkpoint))
        cache = Cache(Changelog(self._replica.store, head), Method(head.method, head.prior), self._limit)
        reached = head.checkpoint  # If SQL is stuck or another's, all that it lacks is a difference.
        if mark and mark.identity == head.identity and mark.checkpoint >= needed:
            reached = mark.checkpoint
        found = differences(cache, self._in_topic, snapshot, self._number, reached)
        first, others = list(islice(found, NAMED_MAX)), sum(1 for _ in found)
        # A checkpoint may leave every ranking as it was, so a low mark alone is no fault.
        named = [*mark_differences(head, mark, needed if first else 0), *first]
        if others := others + len(named[NAMED_MAX:]):
            named[NAMED_MAX:] = [f"and {others:,} more"]
        return named

    def _read_changelog(self) -> Head | None:
        """Always to the end: compaction may have taken records of any earlier checkpoint."""
        self._read(self._replica.reader, self._replica.catch_up())
        [value] = self._replica.store.get([HEAD])
        head = None if value is None else Head.load(value)
        if head and head.migration:
            raise Failure(
                f"{self._replica.reader.name} has records of stored format 1: a worker of this release "
                "must run first, until it has converted them"
            )
        return head

    def _read(self, reader: Reader, reading: Coroutine[None, None, None]) -> None:
        self._runner.run(_unless_stuck(reader, reading))


async def _unless_stuck(reader: Reader, reading: Coroutine[None, None, None]) -> None:
    with closing(reader):
        task = asyncio.create_task(reading)
        while not task.done():
            position = reader.position
            await asyncio.wait([task], timeout=TRANSACTION_SECONDS)
            if not task.done() and reader.position == position:
                task.cancel()
                raise Failure(
                    f"{reader.name} has a transaction hanging at offset {position}: see "
                    '"A hanging transaction" in docs/operating.md'
                )
        task.result()

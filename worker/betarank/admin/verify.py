"""Do the changelog, the rankings topic and SQL agree? Each is read as of one and the same checkpoint."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Coroutine
from contextlib import closing

import msgspec

from betarank.admin.differences import (
    UNREADABLE,
    Content,
    Group,
    InSql,
    InTopic,
    Listed,
    differences,
    last_change,
)
from betarank.errors import Failure
from betarank.events.ranking import VERSION_HEADER, Ranking
from betarank.kafka.cluster import REQUEST_SECONDS, Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.reader import Reader
from betarank.kafka.records import parse_headers
from betarank.kafka.topics import partitions_changed
from betarank.order.methods import Method
from betarank.settings import Settings
from betarank.state.state import Head
from betarank.state.threads import HEAD, Threads
from betarank.store.database import Unavailable
from betarank.store.queries import Reader as SqlReader
from betarank.stream.replica import Replica
from betarank.stream.status import PartitionStatus

# Seconds to wait for SQL to reach the changelog: enough for another worker to take a partition over.
SQL_DELAY_SECONDS = 30
# Seconds to wait behind an open transaction. Kafka aborts that of a dead worker after a minute.
TRANSACTION_SECONDS = 90
# Differences named for each partition; the rest are counted.
NAMED_MAX = 20


def verify(settings: Settings) -> list[str]:
    """The differences, in words."""
    with closing(SqlReader(settings.database_url)) as sql:
        try:
            return asyncio.run(_verify(Cluster(settings), sql))
        except Unavailable as error:
            raise Failure(f"cannot use {error}") from None
        except Transient as error:
            raise Failure(f"cannot read from Kafka: {error}") from None


async def _verify(cluster: Cluster, sql: SqlReader) -> list[str]:
    await cluster.greet()
    names = [f"{cluster.settings.prefix}.{role}" for role in ("changelog", "rankings")]
    topics = await cluster.describe(names)
    if missing := [name for name in names if name not in topics]:
        raise Failure(f"{missing[0]} does not exist: check --prefix, and that a worker has run")
    changelog, rankings = (topics[name] for name in names)
    if len(rankings.leaders) != len(changelog.leaders):
        raise partitions_changed(rankings.name, len(rankings.leaders), len(changelog.leaders))
    with sql.snapshot() as snapshot:
        snapshot.check(cluster.settings.prefix)
    named: list[str] = []
    for partition in range(len(changelog.leaders)):
        patience = SQL_DELAY_SECONDS / (10 if named else 1)  # If SQL is stuck, it is so everywhere.
        found = await _verify_partition(cluster, changelog, rankings, partition, sql, patience)
        if len(found) > NAMED_MAX:
            found[NAMED_MAX:] = [f"and {len(found) - NAMED_MAX:,} more"]
        named += [f"partition {partition}: {difference}" for difference in found]
    return named


async def _verify_partition(
    cluster: Cluster, changelog: Topic, rankings: Topic, partition: int, sql: SqlReader, patience: float
) -> list[str]:
    """Read old records first, then choose a recent checkpoint, which compaction has seldom touched."""
    log_reader, topic_reader = (
        Reader(cluster, topic, partition, REQUEST_SECONDS) for topic in (changelog, rankings)
    )
    with closing(log_reader), closing(topic_reader):
        replica, in_topic = Replica(log_reader, float("inf"), PartitionStatus()), InTopic()
        await _unless_stuck(topic_reader, _read_rankings(topic_reader, in_topic, None))
        await _unless_stuck(log_reader, replica.catch_up())
        if HEAD not in replica.stored:
            return ["no worker has run on it yet"]
        threads = _open(replica)
        needed = last_change(threads)
        in_sql = await _read_sql(sql, partition, needed, time.monotonic() + patience)
        mark = in_sql.mark
        if mark and mark.identity == threads.head.identity and mark.checkpoint > threads.head.checkpoint:
            await _unless_stuck(log_reader, replica.catch_up(until=mark.checkpoint))
            threads = _open(replica)
        await _unless_stuck(topic_reader, _read_rankings(topic_reader, in_topic, threads.head.checkpoint))
    return differences(threads, in_topic, in_sql, needed)


async def _unless_stuck(reader: Reader, reading: Coroutine[None, None, None]) -> None:
    task = asyncio.create_task(reading)
    while not task.done():
        position = reader.position
        await asyncio.wait([task], timeout=TRANSACTION_SECONDS)
        if not task.done() and reader.position == position:
            task.cancel()
            raise Failure(
                f'{reader.name} has a transaction hanging at offset {position}: see "A hanging transaction" '
                "in docs/operating.md"
            )
    task.result()


def _open(replica: Replica) -> Threads:
    head = Head.load(replica.stored[HEAD])
    return Threads(dict(replica.stored), Method(head.method, head.prior), head.top)


async def _read_rankings(reader: Reader, in_topic: InTopic, until: int | None) -> None:
    """Read to the end, but take no record newer than a checkpoint."""
    first, end = await reader.bounds()
    reader.position = max(reader.position, first)
    latest: dict[bytes, bytes | None] = {}
    while reader.position < end or reader.behind:
        records = await reader.read()
        for row, (key, value) in enumerate(records.pairs()):
            if until is not None and _version(value, records.headers.at(row)) > until:
                in_topic.overtaken.add(_group(key))
            else:
                latest[key] = value
    for key, value in latest.items():
        if value is None:
            in_topic.groups.pop(_group(key), None)
        else:
            in_topic.groups[_group(key)] = Content.of(ranking) if (ranking := _parse(value)) else UNREADABLE


def _group(key: bytes) -> Group:
    thread, _, parent = key.decode(errors="replace").partition("\x1f")
    return thread, parent


def _version(value: bytes | None, headers: bytes) -> int:
    if value is None:
        return int(dict(parse_headers(headers)).get(VERSION_HEADER) or 0)
    ranking = _parse(value)
    return ranking.version if ranking else 0


def _parse(value: bytes) -> Ranking | None:
    try:
        return msgspec.json.decode(value, type=Ranking)
    except msgspec.DecodeError:
        return None


async def _read_sql(sql: SqlReader, partition: int, needed: int, deadline: float) -> InSql:
    while True:
        with sql.snapshot() as snapshot:
            mark = snapshot.mark(partition)
            if (mark and mark.checkpoint >= needed) or time.monotonic() > deadline:
                listed: dict[Group, Listed] = defaultdict(list)
                for row in snapshot.partition_rows(partition):
                    listed[row.thread, row.parent or ""].append((row.comment, row.up, row.down))
                totals = snapshot.partition_totals(partition)
                groups = {group: Content(totals.get(group, 0), listed[group]) for group in listed | totals}
                return InSql(mark, groups)
        await asyncio.sleep(0.1)

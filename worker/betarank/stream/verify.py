"""Do the changelog, the rankings topic and SQL agree? Each is read as of one and the same checkpoint."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Coroutine, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import msgspec
import numpy as np

from betarank.errors import Failure
from betarank.events.batch import Word
from betarank.events.ranking import VERSION_HEADER, Ranking
from betarank.order.methods import Method
from betarank.settings import Settings
from betarank.store.database import Mark, Unavailable
from betarank.store.queries import Reader as SqlReader
from betarank.stream.cluster import PASSING, REQUEST_SECONDS, Cluster, Topic, denial_is_failure
from betarank.stream.reader import Reader
from betarank.stream.records import parse_headers
from betarank.stream.replica import Replica
from betarank.stream.status import PartitionStatus
from betarank.stream.topics import partitions_changed
from betarank.threads.state import Head
from betarank.threads.threads import HEAD, Threads

# Seconds to wait for SQL to reach the changelog: enough for another worker to take a partition over.
SQL_DELAY_SECONDS = 30
# Seconds to wait behind an open transaction. Kafka aborts that of a dead worker after a minute.
TRANSACTION_SECONDS = 90
# Differences named for each partition; the rest are counted.
NAMED_MAX = 20

Group = tuple[str, str]
"""A thread and a parent, which is empty at the top level."""
Listed = list[tuple[str, int, int]]


class Content(NamedTuple):
    total: int
    comments: Listed


NOTHING, UNREADABLE = Content(0, []), Content(-1, [])


def verify(settings: Settings) -> list[str]:
    """The differences, in words."""
    with closing(SqlReader(settings.database_url)) as sql:
        try:
            with denial_is_failure():
                return asyncio.run(_verify(Cluster(settings), sql))
        except Unavailable as error:
            raise Failure(f"cannot use {error}") from None
        except PASSING as error:
            raise Failure(f"cannot read from Kafka: {error!r}") from None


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
    differences: list[str] = []
    for partition in range(len(changelog.leaders)):
        patience = SQL_DELAY_SECONDS / (10 if differences else 1)  # If SQL is stuck, it is so everywhere.
        found = await _verify_partition(cluster, changelog, rankings, partition, sql, patience)
        if len(found) > NAMED_MAX:
            found[NAMED_MAX:] = [f"and {len(found) - NAMED_MAX:,} more"]
        differences += [f"partition {partition}: {difference}" for difference in found]
    return differences


async def _verify_partition(
    cluster: Cluster, changelog: Topic, rankings: Topic, partition: int, sql: SqlReader, patience: float
) -> list[str]:
    """Read old records first, then choose a recent checkpoint: compaction can't yet have touched that."""
    log_reader, topic_reader = (
        Reader(cluster, topic, partition, REQUEST_SECONDS) for topic in (changelog, rankings)
    )
    with closing(log_reader), closing(topic_reader):
        replica, published = Replica(log_reader, float("inf"), PartitionStatus()), dict[bytes, bytes | None]()
        await _unless_stuck(topic_reader, _read_rankings(topic_reader, published, None))
        await _unless_stuck(log_reader, replica.catch_up())
        if HEAD not in replica.stored:
            return ["no worker has run on it yet"]
        threads = _open(replica)
        needed = max(int(threads.state.threads.rows["changed"].max()), threads.head.reranked)
        mark, in_sql = await _read_sql(sql, partition, needed, time.monotonic() + patience)
        if mark and mark.identity == threads.head.identity and mark.checkpoint > threads.head.checkpoint:
            await _unless_stuck(log_reader, replica.catch_up(until=mark.checkpoint))
            threads = _open(replica)
        await _unless_stuck(topic_reader, _read_rankings(topic_reader, published, threads.head.checkpoint))
    found = list(_group_differences(threads, published, in_sql))
    # Freeing a deleted thread's comments can leave SQL nothing to write, so a low mark alone is no fault.
    return [*_mark_differences(threads.head, mark, needed if found else 0), *found]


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


async def _read_rankings(reader: Reader, published: dict[bytes, bytes | None], until: int | None) -> None:
    first, end = await reader.bounds()
    reader.position = max(reader.position, first)
    while reader.position < end:
        records = await reader.read()
        for row, (key, value) in enumerate(records.pairs()):
            if until is not None and _version(value, records.headers.at(row)) > until:
                return
            published[key] = value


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


async def _read_sql(
    sql: SqlReader, partition: int, needed: int, deadline: float
) -> tuple[Mark | None, dict[Group, Content]]:
    while True:
        with sql.snapshot() as snapshot:
            mark = snapshot.mark(partition)
            if (mark and mark.checkpoint >= needed) or time.monotonic() > deadline:
                listed: dict[Group, Listed] = defaultdict(list)
                for row in snapshot.partition_rows(partition):
                    listed[row.thread, row.parent or ""].append((row.comment, row.up, row.down))
                totals = snapshot.partition_totals(partition)
                return mark, {
                    group: Content(totals.get(group, 0), listed[group]) for group in listed | totals
                }
        await asyncio.sleep(0.1)


def _mark_differences(head: Head, mark: Mark | None, needed: int) -> Iterator[str]:
    if mark and mark.identity != head.identity:
        yield "SQL was written from other topics of the same name"
    elif (reached := mark.checkpoint if mark else 0) < needed:
        yield f"SQL stays at checkpoint {reached}, behind {needed}: is a worker writing to it?"
    elif reached > head.checkpoint:
        yield f"SQL is at checkpoint {reached}, and the changelog ends at {head.checkpoint}"


def _group_differences(
    threads: Threads, published: dict[bytes, bytes | None], in_sql: dict[Group, Content]
) -> Iterator[str]:
    expected, unsettled = _expected(threads)
    in_topic = {}
    for key, value in published.items():
        thread, _, parent = key.decode(errors="replace").partition("\x1f")
        if value is not None:
            ranking = _parse(value)
            rows = [(row.comment, row.up, row.down) for row in ranking.comments] if ranking else []
            in_topic[thread, parent] = Content(ranking.total, rows) if ranking else UNREADABLE
    for group in sorted(expected | in_topic | in_sql):
        name = f"thread {group[0]!r}" + (f", replies to {group[1]!r}" if group[1] else "")
        total, comments = expected.get(group, NOTHING)
        if difference := _difference(in_sql.get(group, NOTHING), Content(total, comments)):
            yield f"{name}: SQL has {difference}"
        best = Content(total, comments[: threads.head.top])
        if group not in unsettled and (difference := _difference(in_topic.get(group, NOTHING), best)):
            yield f"{name}: the rankings topic has {difference}"


def _expected(threads: Threads) -> tuple[dict[Group, Content], set[Group]]:
    """Every group, and those that the topic has yet to hear of: being deleted, or published again."""
    comments = threads.state.comments.rows
    numbers = np.unique(comments["group"][comments["status"] == Word.VISIBLE]).astype(np.int64)
    stale_from = threads.head.republish_from
    expected, unsettled = {}, set()
    for number, ranking in zip(numbers.tolist(), threads.rankings(numbers, len(comments)), strict=True):
        group = ranking.thread, ranking.parent or ""
        if ranking.total:
            expected[group] = Content(
                ranking.total, [(row.comment, row.up, row.down) for row in ranking.comments]
            )
        if not ranking.total or (stale_from is not None and number >= stale_from):
            unsettled.add(group)
    return expected, unsettled


def _difference(found: Content, expected: Content) -> str | None:
    if found == UNREADABLE:
        return "a record that is no ranking"
    pairs: Any = zip([*found.comments, None], [*expected.comments, None], strict=False)
    for position, (has, should) in enumerate(pairs, 1):
        if has != should:
            return f"{_describe(has)} at position {position}, where the changelog has {_describe(should)}"
    if found.total != expected.total:
        return f"a total of {found.total}, where the changelog has {expected.total}"
    return None


def _describe(row: tuple[str, int, int] | None) -> str:
    return f"{row[0]!r} ({row[1]},{row[2]})" if row else "nothing"

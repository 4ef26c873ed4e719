"""How far SQL is behind the changelog."""

import asyncio
import threading
import time
from concurrent.futures import Future
from contextlib import closing, suppress

from betarank.admin.status.probes import LOOK_SECONDS, look_at_each, looking_at
from betarank.admin.status.report import LATE_SECONDS, Findings, Partition
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.reader import Reader
from betarank.state.head import Head
from betarank.state.record_keys import HEAD
from betarank.store.database import Mark
from betarank.store.queries import Reader as SqlReader
from betarank.stream.position import Position

# Seconds that SQL may take to get a checkpoint and still count as up to date, and between two polls.
_KEEPING_UP_SECONDS, _POLL_SECONDS = 1, 0.1
# The ages at which the changelog is searched, in seconds: steps of a tenth, from a second to two days.
_AGES = [1.1**step for step in range(127)]


async def read_marks(
    sql: SqlReader, prefix: str, heads: dict[int, Head], problems: Findings
) -> dict[int, Mark] | None:
    """SQL's marks, or None if they can't be read.

    While events flow, SQL is always a little behind, so it is given a moment to reach these heads.
    """
    async with looking_at("SQL", problems, LOOK_SECONDS + _KEEPING_UP_SECONDS):
        deadline = time.monotonic() + _KEEPING_UP_SECONDS
        while True:
            marks = await asyncio.wrap_future(_marks(sql, prefix))
            if time.monotonic() > deadline or not any(
                _lacks(marks.get(at), head) for at, head in heads.items()
            ):
                return marks
            await asyncio.sleep(_POLL_SECONDS)
    return None


async def measure_delay(
    cluster: Cluster,
    changelog: Topic,
    heads: dict[int, Head],
    marks: dict[int, Mark],
    partitions: list[Partition],
    problems: Findings,
) -> None:
    """Fill in each partition's delay: the age of the oldest checkpoint that SQL lacks.

    It is found by a binary search of the changelog by time, so only checkpoints that compaction has left
    count.
    """
    behind, now = [], time.time()  # Ages count up to now, as SQL may move on during the search.
    for number, head in heads.items():
        if (mark := marks.get(number)) and mark.identity != head.identity:
            problems.add(
                "the database holds the rankings of other topics: give the workers' --database", number
            )
        elif _lacks(mark, head):
            partitions[number].sql_delay_seconds = _age(head, number, now)
            behind.append(partitions[number])
        else:
            partitions[number].sql_delay_seconds = 0

    async def search(partition: Partition) -> None:
        number, low, high = partition.partition, 0, len(_AGES)
        with closing(Reader(cluster, changelog, number)) as reader:
            while low < high:
                middle = (low + high) // 2
                if _AGES[middle] > (known := partition.sql_delay_seconds or 0):
                    head = await _first_head_since(reader, now - _AGES[middle]) or heads[number]
                    if not _lacks(marks.get(number), head):
                        high = middle
                        continue
                    partition.sql_delay_seconds = max(known, _age(head, number, now))
                low = middle + 1

    with suppress(TimeoutError):  # What has been found by then is a lower bound.
        async with asyncio.timeout(LOOK_SECONDS):
            await look_at_each(behind, search)
    for partition in behind:
        if (partition.sql_delay_seconds or 0) >= LATE_SECONDS:
            problems.add(f"SQL is over {LATE_SECONDS} s behind", partition.partition)
        if (mark := marks.get(partition.partition)) and mark.checkpoint < heads[partition.partition].reranked:
            partition.background.append("SQL is being written anew")


def _lacks(mark: Mark | None, head: Head) -> bool:
    return (mark.checkpoint if mark else 0) < max(head.changed, head.reranked)


def _age(head: Head, partition: int, now: float) -> float:
    position = Position.of(head, partition)
    written = position.timestamp if position else 0  # Stored format 1 has none.
    return round(max(now - written / 1000, 0), 1) if written else 0


async def _first_head_since(reader: Reader, since: float) -> Head | None:
    if (offset := await reader.offset_at(round(1000 * since))) < 0:
        return None
    reader.position = offset
    while True:
        for key, value in (await reader.read()).pairs():
            if key == HEAD and value:
                return Head.load(value)
        if not reader.behind:
            return None


def _marks(sql: SqlReader, prefix: str) -> Future[dict[int, Mark]]:
    """Read them in a daemon Python thread. A frozen database would delay the exit by half a minute."""
    marks: Future[dict[int, Mark]] = Future()
    marks.set_running_or_notify_cancel()

    def read() -> None:
        try:
            with sql.snapshot() as snapshot:
                snapshot.check(prefix)
                found = snapshot.marks()
            marks.set_result(found)
        except Exception as error:
            marks.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    return marks

"""Do the changelog, the rankings topic and SQL agree? One partition at a time is copied to disk and compared.

The changelog is read to its end after SQL's snapshot has begun, so the state is never the older of the two.
Each stored comment says when it last changed, which tells what SQL may still lack.
"""

import asyncio
import gc
import time
from contextlib import closing
from functools import partial
from itertools import islice

from betarank.admin.changelog_copy import ChangelogCopy, refuse_format_1
from betarank.admin.differences import differences, mark_differences
from betarank.admin.kafka_access import find_topics, kafka_faults
from betarank.admin.last_rankings import LastRankings
from betarank.columns.preload import preload
from betarank.disk.folder import temporary_store
from betarank.errors import Failure
from betarank.kafka.cluster import Cluster
from betarank.kafka.topics import too_few_partitions
from betarank.order.methods import Method
from betarank.settings import Settings
from betarank.state.audit import audit
from betarank.state.cache import Cache, Limit
from betarank.state.changelog import Changelog
from betarank.state.checksums import Damaged
from betarank.state.head import Head
from betarank.store.database import Mark, Unavailable
from betarank.store.queries import Reader as SqlReader
from betarank.store.queries import Snapshot
from betarank.stream.layout import Layout, last_heads, refuse_half_moved, stored_layout
from betarank.stream.memory import Memory
from betarank.stream.status import Status
from betarank.stream.warm_up import warm_up

# Seconds to wait for SQL while nothing is written to it: enough for another worker to take a partition over.
SQL_DELAY_SECONDS = 30
# Seconds between two looks at SQL's mark meanwhile.
_LOOK_SECONDS = 0.1
# Differences named for each partition; the rest are counted.
NAMED_MAX = 20


def verify(settings: Settings) -> list[str]:
    """The differences, in words."""
    with (
        closing(SqlReader(settings.database_url)) as sql,
        asyncio.Runner() as runner,  # It runs only while Kafka is read, so Ctrl-C also ends a comparison.
        Memory(settings.memory, Status()).limit(wake=lambda: None) as limit,
        kafka_faults("Try again"),
    ):
        try:
            return _verify(runner, Cluster(settings), sql, limit)
        except Unavailable as error:
            raise Failure(f"cannot use {error}") from None


def _verify(runner: asyncio.Runner, cluster: Cluster, sql: SqlReader, limit: Limit) -> list[str]:
    changelog, rankings = runner.run(find_topics(cluster, "changelog", "rankings"))
    layout = stored_layout(runner.run(last_heads(cluster, changelog)), changelog, rankings)
    if len(rankings.leaders) < layout.rankings:
        raise too_few_partitions(rankings, layout.rankings)
    with sql.snapshot() as snapshot:
        snapshot.check(cluster.settings.prefix)
    preload([partial(warm_up, cluster.settings)])
    gc.freeze()  # The garbage collector needn't walk the libraries' objects again and again.
    named: list[str] = []
    for partition in range(layout.partitions):
        wait_seconds = SQL_DELAY_SECONDS / (10 if named else 1)  # Wait in full only once.
        with closing(temporary_store()) as first, closing(temporary_store()) as second:
            copy = ChangelogCopy(cluster, changelog, partition, first)
            in_topic = LastRankings(cluster, rankings, layout, partition, second)
            try:
                found = _Partition(runner, layout, copy, in_topic, limit).check(sql, wait_seconds)
            except Damaged as damage:
                found = [f"in the changelog, {damage}"]
        named += [f"partition {partition}: {difference}" for difference in found]
    return named


class _Partition:
    def __init__(
        self,
        runner: asyncio.Runner,
        layout: Layout,
        copy: ChangelogCopy,
        in_topic: LastRankings,
        limit: Limit,
    ) -> None:
        self._runner, self._copy, self._in_topic, self._limit = runner, copy, in_topic, limit
        self._layout, self._number = layout, copy.reader.partition

    def check(self, sql: SqlReader, wait_seconds: float) -> list[str]:
        """This partition's differences, once SQL has caught up or has stood still for `wait_seconds`.

        The long reads come first, so that SQL's snapshot is held only for the comparison.
        """
        self._runner.run(self._in_topic.catch_up())
        head = self._read_changelog()
        audit(self._copy.store, runs=True)
        if not head:
            return ["no worker has run on it yet"]
        changed, last_marks, deadline = head.changed, None, time.monotonic() + wait_seconds
        while True:
            with sql.snapshot() as snapshot:
                snapshot.check_format()
                mark = snapshot.mark(self._number)
                if mark and mark.identity == head.identity and mark.latest > head.checkpoint:
                    head = self._read_changelog() or head
                # A rebuild can take any time, and its checkpoint rises only at its end.
                if (marks := [mark, *(rebuilding := self._rebuilding(snapshot))]) != last_marks:
                    last_marks, deadline = marks, time.monotonic() + wait_seconds
                needed = max(changed, head.reranked)
                if mark and (
                    (mark.checkpoint >= needed and not rebuilding) or mark.identity != head.identity
                ):
                    return self._compare(head, snapshot, mark, needed)
                if time.monotonic() > deadline:
                    return self._compare(head, snapshot, mark, needed)
            time.sleep(_LOOK_SECONDS)

    def _rebuilding(self, snapshot: Snapshot) -> list[Mark | None]:
        """The marks of the partitions that have yet to write their SQL rows again after a resize or restore.

        Until they have, the rows of threads that moved to them may still name this partition.
        """
        marks = map(snapshot.mark, range(self._layout.partitions if self._layout.moved else 0))
        return [mark for mark in marks if not mark or mark.checkpoint < self._layout.moved]

    def _compare(self, head: Head, snapshot: Snapshot, mark: Mark | None, needed: int) -> list[str]:
        self._runner.run(self._in_topic.catch_up(head.checkpoint))
        cache = Cache(Changelog(self._copy.store, head), Method(head.method, head.prior), self._limit)
        reached = head.checkpoint  # If SQL is stuck or of other topics, all that it lacks is a difference.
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
        """Read to the end. An earlier checkpoint won't do, as compaction may have removed its records."""
        head = self._runner.run(self._copy.catch_up())
        if head:
            refuse_half_moved(head)
            refuse_format_1(head, self._copy.reader.name)
        return head

"""Waiting until all that is in the votes topic now shows in SQL."""

import asyncio
import time
from collections.abc import Callable

from betarank.admin.kafka_access import find_topics
from betarank.admin.status.probes import look_at_each
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.members import group_members
from betarank.kafka.offsets import spans
from betarank.state.head import Head
from betarank.store.queries import Reader as SqlReader
from betarank.stream.layout import Layout, last_head, last_heads, stored_layout
from betarank.stream.position import Place, Position

# Seconds between two looks at the workers' progress.
_POLL_SECONDS = 0.1


class Behind(Exception):
    """The workers did not catch up in time. The message says with what."""


class Workers:
    def __init__(self, cluster: Cluster, sql: SqlReader, changelog: Topic, layout: Layout) -> None:
        self._cluster, self._sql, self._changelog, self.layout = cluster, sql, changelog, layout
        self.votes_ends: set[int] = set()
        """The sums of the votes topic's end offsets that were seen. There are several if records arrive."""

    @staticmethod
    async def find(cluster: Cluster, sql: SqlReader) -> "Workers":
        changelog, rankings = await find_topics(cluster, "changelog", "rankings")
        layout = stored_layout(await last_heads(cluster, changelog), changelog, rankings)
        return Workers(cluster, sql, changelog, layout)

    async def catch_up(self, deadline: float) -> None:
        """A vote is read, perhaps forwarded and read again, and written to SQL. A ban also needs a walk."""
        votes, ends = await self._ends("votes")
        self.votes_ends.add(sum(ends.values()))

        def has_read_votes(partition: int, _: Head, position: Position) -> bool:
            inputs = self.layout.inputs(partition, votes)
            return all(position.votes.get(number, Place()).offset >= ends[number] for number in inputs)

        await self._until(deadline, has_read_votes, f"the workers are behind in {votes.name}")
        forwarded, forwarded_ends = await self._ends("forwarded")
        await self._until(
            deadline,
            lambda partition, _, position: position.forwarded.offset >= forwarded_ends[partition],
            f"the workers are behind in {forwarded.name}",
        )
        heads = await self._until(
            deadline, lambda _, head, __: not head.sweep_from, "the workers are applying bans or erasures"
        )
        while not self._sql_has(heads):
            await self._pause(deadline, "SQL is behind the workers")

    async def _ends(self, role: str) -> tuple[Topic, dict[int, int]]:
        [topic] = await find_topics(self._cluster, role)
        held = await spans(self._cluster, topic)
        if len(held) < len(topic.leaders):
            raise Transient(f"no leader answers for a partition of {topic.name}")
        return topic, {number: span.end for number, span in held.items()}

    async def _until(
        self, deadline: float, is_done: Callable[[int, Head, Position], bool], trouble: str
    ) -> dict[int, Head]:
        """Each partition's first head that is done."""
        done: dict[int, Head] = {}

        async def look(partition: int) -> None:
            head = await last_head(self._cluster, self._changelog, partition)
            if head and (position := Position.of(head, partition)) and is_done(partition, head, position):
                done[partition] = head

        while True:
            await look_at_each(set(range(self.layout.partitions)) - done.keys(), look)
            if len(done) == self.layout.partitions:
                return done
            await self._pause(deadline, trouble)

    def _sql_has(self, heads: dict[int, Head]) -> bool:
        with self._sql.snapshot() as snapshot:
            marks = snapshot.marks()
        return all(
            (mark := marks.get(partition))
            and mark.identity == head.identity
            and mark.checkpoint >= max(head.changed, head.reranked)
            for partition, head in heads.items()
        )

    async def _pause(self, deadline: float, trouble: str) -> None:
        if time.monotonic() > deadline:
            is_running = await group_members(self._cluster, self._cluster.settings.prefix)
            raise Behind(trouble if is_running else "no worker is running")
        await asyncio.sleep(_POLL_SECONDS)

"""Waiting until every change that has reached Kafka shows in SQL."""

import asyncio
import time
from collections.abc import Callable

from betarank.admin.bridge_lag import bridge_offsets, unread_by_bridge
from betarank.admin.kafka_access import find_topics
from betarank.admin.status.probes import look_at_each
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.members import group_members
from betarank.kafka.offsets import ends_of
from betarank.state.head import Head
from betarank.store.queries import Reader as SqlReader
from betarank.stream.layout import Layout, last_head, last_heads, stored_layout
from betarank.stream.position import Place, Position

# Seconds between two looks at the workers' progress.
_POLL_SECONDS = 0.1


class Behind(Exception):
    """The bridge, the workers or SQL did not catch up in time. The message says which."""


class Workers:
    def __init__(self, cluster: Cluster, sql: SqlReader, changelog: Topic, layout: Layout) -> None:
        self._cluster, self._sql, self._changelog, self.layout = cluster, sql, changelog, layout
        self.votes_ends: set[int] = set()
        """The sum of the votes topic's end offsets at each `catch_up`. One value means no new votes."""

    @staticmethod
    async def find(cluster: Cluster, sql: SqlReader) -> "Workers":
        changelog, rankings = await find_topics(cluster, "changelog", "rankings")
        layout = stored_layout(await last_heads(cluster, changelog), changelog, rankings)
        return Workers(cluster, sql, changelog, layout)

    async def catch_up(self, deadline: float) -> None:
        """Wait for each stage that a change passes, in order, or raise `Behind` after the deadline.

        A bridge, if there is one, turns the change into an event. A worker reads that, and may forward it to
        another partition. A ban or an erasure then needs a sweep over the threads. Last, SQL is written.
        """
        await self._wait_for_bridge(deadline)
        votes, ends = await self._ends("votes")
        self.votes_ends.add(sum(ends))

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

    async def _wait_for_bridge(self, deadline: float) -> None:
        """Until it has committed all that the change topics hold now."""
        ends = {
            (name, partition): offsets.stop
            for name, unread in (await unread_by_bridge(self._cluster)).items()
            for partition, offsets in enumerate(unread)
            if offsets
        }
        while ends:
            await self._pause(deadline, f"the bridge is stopped or behind in {min(ends)[0]}")
            committed = await bridge_offsets(self._cluster)
            ends = {place: end for place, end in ends.items() if committed.get(place, 0) < end}

    async def _ends(self, role: str) -> tuple[Topic, list[int]]:
        [topic] = await find_topics(self._cluster, role)
        return topic, await ends_of(self._cluster, topic)

    async def _until(
        self, deadline: float, is_done: Callable[[int, Head, Position], bool], trouble: str
    ) -> dict[int, Head]:
        """Poll each partition's last checkpoint until `is_done` accepts it. Returns the accepted heads."""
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

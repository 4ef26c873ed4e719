"""Which partition holds a thread, and which partitions of the topics go with it.

The state says so itself, so partitions can be added to any topic without moving a thread.
"""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from betarank.errors import Failure
from betarank.events.partitioner import homes_of
from betarank.events.ranking import KEY_SEPARATOR
from betarank.events.ranking_json import RankingRecord
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.reader import OutOfRange
from betarank.kafka.tail import last_value
from betarank.kafka.topics import PARTITIONED, Topics, too_few_partitions
from betarank.state.changelog import MemoryStore, read_head
from betarank.state.checksums import Damaged
from betarank.state.head import Head
from betarank.state.record_keys import FORMAT_1_POSITION, HEAD
from betarank.stream.position import Position

log = logging.getLogger(__name__)

# Partitions read at once. Each takes a connection.
PARTITIONS_AT_ONCE = 16
# Seconds for all of them. One broker that is down must not keep a worker from the other partitions.
HEADS_SECONDS = 10


class Layout(NamedTuple):
    partitions: int
    """Of the state. A thread lives on the one that Java's partitioner gives its id."""
    rankings: int
    """The partitions of the rankings topic in use. A resize keeps this count, so no key ever moves."""
    moved: int = 0
    """The checkpoint of the last resize or restore."""

    @staticmethod
    def of(position: Position, rankings: Topic) -> "Layout":
        """A new rankings topic has no keys to keep in place."""
        is_same = position.ids.get("rankings", rankings.id) == rankings.id
        in_use = position.rankings if is_same else position.partitions
        return Layout(position.partitions, min(in_use, len(rankings.leaders)), position.moved)

    def inputs(self, partition: int, votes: Topic) -> range:
        """The partitions of the votes topic that this one reads."""
        return range(partition, len(votes.leaders), self.partitions)

    def place_rankings(self, partition: int, records: list[RankingRecord]) -> dict[int, list[RankingRecord]]:
        """A partition's rankings, for each partition of the rankings topic."""
        if self.partitions % self.rankings == 0:
            return {partition % self.rankings: records}
        threads, placed = [key.partition(KEY_SEPARATOR)[0] for key, *_ in records], defaultdict(list)
        for record, home in zip(records, homes_of(threads, self.rankings), strict=True):
            placed[home].append(record)
        return placed


def stored_layout(heads: dict[int, Head], changelog: Topic, rankings: Topic) -> Layout:
    """With no state yet, each partition of the changelog will have one."""
    for partition, head in heads.items():
        refuse_half_moved(head)
        if position := Position.of(head, partition):
            return Layout.of(position, rankings)
    return Layout(len(changelog.leaders), len(changelog.leaders))


def check_layout(layout: Layout, topics: Topics, wanted: int | None) -> None:
    """`wanted` is `--partitions`."""
    needed = dict.fromkeys(PARTITIONED, layout.partitions)
    for role, count in (needed | {"rankings": layout.rankings}).items():
        if len(getattr(topics, role).leaders) < count:
            raise too_few_partitions(getattr(topics, role), count)
    if wanted not in (None, layout.partitions):
        raise Failure(
            f"the state in {topics.changelog.name} has {layout.partitions} partitions, not {wanted}: leave "
            "--partitions out, or change the count with `betarank resize`"
        )


def refuse_half_moved(head: Head) -> None:
    if head.moving:
        raise Failure(head.moving.advice)


async def last_head(cluster: Cluster, changelog: Topic, partition: int) -> Head | None:
    """The last before any open transaction."""
    store = MemoryStore([(HEAD, await last_value(cluster, changelog, partition, HEAD))])
    if (head := read_head(store)) and head.migration and not Position.of(head, partition):
        store.write([(FORMAT_1_POSITION, await last_value(cluster, changelog, partition, FORMAT_1_POSITION))])
    return read_head(store)


async def last_heads(cluster: Cluster, changelog: Topic) -> dict[int, Head]:
    """Of the partitions that have one and can be read, in order. Each partition's owner checks it again."""
    heads, waiting = {}, iter(range(len(changelog.leaders)))

    async def read_some() -> None:
        for partition in waiting:
            with suppress(Transient, OutOfRange, Damaged):
                if head := await last_head(cluster, changelog, partition):
                    heads[partition] = head

    try:
        async with asyncio.timeout(HEADS_SECONDS):
            await asyncio.gather(*(read_some() for _ in range(PARTITIONS_AT_ONCE)))
    except TimeoutError:
        log.info("Kafka is slow, so only %d partitions' state is checked for now", len(heads))
    return dict(sorted(heads.items()))

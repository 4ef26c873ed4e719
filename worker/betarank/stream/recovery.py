"""Opening a partition's stored state, or beginning a new one."""

import asyncio
from contextlib import suppress

from betarank.errors import Failure
from betarank.kafka.cluster import Cluster
from betarank.kafka.offsets import ends_of
from betarank.kafka.topics import RESTORE, Topics
from betarank.order.methods import Method
from betarank.state.cache import Limit
from betarank.state.changelog import read_head
from betarank.state.checksums import Damaged
from betarank.state.head import Head
from betarank.state.partition import PartitionState
from betarank.state.record_keys import FORMAT_1_POSITION
from betarank.stream.layout import Layout, last_head, refuse_half_moved
from betarank.stream.position import Position
from betarank.stream.replica import Replica

# Seconds between two looks of a new partition for the head of partition 0.
_POLL_SECONDS = 0.05


async def recover(
    replica: Replica, topics: Topics, layout: Layout, limit: Limit
) -> tuple[PartitionState, Position]:
    """Open a replica that has caught up."""
    cluster, partition, secret = replica.reader.cluster, replica.reader.partition, None
    settings = cluster.settings
    if head := read_head(replica.store):
        refuse_half_moved(head)
    await replica.check()
    if not head:
        secret = await _begin(cluster, topics, layout, partition)
    method = Method(settings.method, settings.prior)
    state = await asyncio.to_thread(
        PartitionState, replica.store, method, settings.top, limit, rerank=settings.rerank, secret=secret
    )
    stored = Position.of(state.head, partition)
    if not stored and state.head.migration:
        raise Damaged.record(FORMAT_1_POSITION, "missing")
    position = stored or Position(*layout)
    _refuse_other_layout(position, topics, layout)
    position.rankings = layout.rankings
    if "rankings" in position.recreated(topics):
        state.head.republish_from = ""
    return state, position


def _refuse_other_layout(position: Position, topics: Topics, layout: Layout) -> None:
    if Layout.of(position, topics.rankings) != layout:
        raise Failure(
            f"the state in {topics.changelog.name} was resized or restored, or could not be read, while this "
            "worker started or ran: start it again"
        )


async def _begin(cluster: Cluster, topics: Topics, layout: Layout, partition: int) -> tuple[int, int] | None:
    """Make sure that a partition with no state is new, and return the key for its voters' ids.

    The other partitions wait for partition 0's first checkpoint, and take the key from it. If partition 0
    refuses to begin, none does.
    """
    first = await _first_head(cluster, topics) if partition else None
    if first and (position := Position.of(first, 0)):
        _refuse_other_layout(position, topics, layout)
    ends = await ends_of(cluster, topics.rankings)
    # A first checkpoint holds no ranking, so rankings with no state mean that the state is gone.
    if layout.moved or any(ends[partition : partition + 1] if partition else ends):
        raise Failure(
            f"{topics.changelog.name}[{partition}] is empty although {topics.rankings.name} is not, so the "
            f"stored tallies were deleted: {RESTORE}"
        )
    return first.secret if first else None


async def _first_head(cluster: Cluster, topics: Topics) -> Head:
    while True:
        with suppress(Damaged):  # Its owner will say so.
            if head := await last_head(cluster, topics.changelog, 0):
                refuse_half_moved(head)
                return head
        await asyncio.sleep(_POLL_SECONDS)

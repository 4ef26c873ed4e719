"""Opening a partition's stored state, and making sure that Kafka still holds what comes next."""

import asyncio
from contextlib import closing, suppress

import msgspec

from betarank.errors import Failure
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.reader import Reader
from betarank.kafka.tail import last_value
from betarank.kafka.topics import NEW_PREFIX, Topics, partitions_changed
from betarank.order.methods import Method
from betarank.state.cache import Limit
from betarank.state.checksums import Damaged
from betarank.state.head import Head
from betarank.state.keys import HEAD
from betarank.state.partition import PartitionState
from betarank.stream.inputs import Input
from betarank.stream.position import Position
from betarank.stream.replica import Replica

# Seconds that a new partition waits for the key of partition 0, and between two looks for it.
SECRET_SECONDS_MAX, _SECRET_POLL_SECONDS = 10, 0.02


async def recover(
    replica: Replica, topics: Topics, inputs: list[Input], limit: Limit
) -> tuple[PartitionState, Position]:
    """Open a replica that has caught up, and set each input to where the last checkpoint ended."""
    cluster, partition, secret = replica.reader.cluster, replica.reader.partition, None
    settings = cluster.settings
    await replica.check()
    if replica.store.get([HEAD]) == [None]:
        await _refuse_lost_changelog(Reader(cluster, topics.rankings, partition), topics)
        secret = await _first_secret(cluster, topics.changelog) if partition else None
    method = Method(settings.method, settings.prior)
    state = await asyncio.to_thread(
        PartitionState, replica.store, method, settings.top, limit, rerank=settings.rerank, secret=secret
    )
    stored: Position | None = msgspec.json.decode(state.head.position, type=Position | None)
    if not stored and state.head.migration:
        raise Damaged.record(b"position", "missing")
    position = stored or Position(topics.partitions, {}, {})
    if position.partitions != topics.partitions:
        raise partitions_changed(topics.votes.name, topics.partitions, position.partitions)
    recreated = {
        role for role, topic in topics._asdict().items() if position.ids.get(role, topic.id) != topic.id
    }
    if "rankings" in recreated:
        state.head.republish_from = ""
    if {"changelog", "forwarded"} <= recreated:
        position.earlier_changelogs.append(position.ids["changelog"])
    # The tool that gave a copied changelog new timestamps has probably given the votes new ones too.
    restamped = "changelog" in recreated and position.timestamp != replica.timestamp
    for each in inputs:
        has_moved = each.role == "forwarded" and position.earlier_changelogs
        new_key = topics.changelog.id.encode() if has_moved else None
        await each.resume(position, replica.timestamp, restamped, new_key)
    return state, position


async def _refuse_lost_changelog(rankings: Reader, topics: Topics) -> None:
    """A first checkpoint holds no ranking, so rankings with no state mean that the state is gone."""
    with closing(rankings):
        _, end = await rankings.bounds()
    if end:
        raise Failure(
            f"{topics.changelog.name} is empty although {rankings.name} is not, so the stored tallies were "
            f"deleted: {NEW_PREFIX}"
        )


async def _first_secret(cluster: Cluster, changelog: Topic) -> tuple[int, int] | None:
    """Partition 0's key for voters' ids. With one key, a thread's records can move to any partition."""
    with suppress(TimeoutError, Damaged):
        async with asyncio.timeout(SECRET_SECONDS_MAX):
            while not (value := await last_value(cluster, changelog, 0, HEAD)):
                await asyncio.sleep(_SECRET_POLL_SECONDS)
            return Head.load(value).secret
    return None

"""Opening a partition's stored state, and making sure that Kafka still holds what comes next."""

import asyncio
from contextlib import closing

import msgspec

from betarank.errors import Failure
from betarank.kafka.reader import Reader
from betarank.kafka.topics import NEW_PREFIX, Topics, partitions_changed
from betarank.order.methods import Method
from betarank.state.threads import Threads
from betarank.stream.inputs import Input
from betarank.stream.position import POSITION, Position
from betarank.stream.replica import Replica


async def recover(replica: Replica, topics: Topics, inputs: list[Input]) -> tuple[Threads, Position]:
    """Open a replica that has caught up, and set each input to where the last checkpoint ended."""
    cluster, stored = replica.reader.cluster, replica.stored
    settings = cluster.settings
    method = Method(settings.method, settings.prior)
    threads = await asyncio.to_thread(Threads, stored, method, settings.top, rerank=settings.rerank)
    if POSITION in stored:
        position = msgspec.json.decode(stored[POSITION], type=Position)
    else:
        position = Position(topics.partitions, {}, {})
        await _refuse_lost_changelog(Reader(cluster, topics.rankings, replica.reader.partition), topics)
    if position.partitions != topics.partitions:
        raise partitions_changed(topics.votes.name, topics.partitions, position.partitions)
    recreated = {
        role for role, topic in topics._asdict().items() if position.ids.get(role, topic.id) != topic.id
    }
    if "rankings" in recreated:
        threads.head.republish_from = 0
    if {"changelog", "forwarded"} <= recreated:
        position.earlier_changelogs.append(position.ids["changelog"])
    # The tool that gave a copied changelog new timestamps has probably given the votes new ones too.
    restamped = "changelog" in recreated and position.timestamp != replica.timestamp
    for each in inputs:
        has_moved = each.role == "forwarded" and position.earlier_changelogs
        new_key = topics.changelog.id.encode() if has_moved else None
        await each.resume(position, replica.timestamp, restamped, new_key)
    return threads, position


async def _refuse_lost_changelog(rankings: Reader, topics: Topics) -> None:
    """A first checkpoint holds no ranking, so rankings with no state mean that the state is gone."""
    with closing(rankings):
        _, end = await rankings.bounds()
    if end:
        raise Failure(
            f"{topics.changelog.name} is empty although {rankings.name} is not, so the stored tallies were "
            f"deleted: {NEW_PREFIX}"
        )

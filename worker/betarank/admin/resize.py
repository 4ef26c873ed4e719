"""Spreading the threads over more partitions, within the changelog that holds them."""

from contextlib import aclosing, closing

from betarank.admin.changelog_copy import ChangelogCopy, no_state, refuse_format_1
from betarank.admin.cut import Cut
from betarank.admin.kafka_access import find_topics
from betarank.admin.mover import Mover, refuse_running_workers
from betarank.admin.progress import Progress, part_of
from betarank.admin.resources import Resources
from betarank.disk.folder import temporary_store
from betarank.errors import BadInput, Failure
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.topics import Topics, check_topics, enlarge_topics
from betarank.state.head import Head, Move
from betarank.state.moving import Family, empty_head
from betarank.stream.layout import last_head
from betarank.stream.position import Position


async def resize(resources: Resources, count: int, progress: Progress) -> int:
    """Follows the steps in mover.py. Returns how many partitions the state had before."""
    cluster = resources.cluster
    topics, _ = await check_topics(cluster, Topics(*await find_topics(cluster, *Topics._fields)))
    found = [await _resizable(cluster, topics.changelog, 0, count)]
    before = _position(found[0], 0).partitions
    if count < before:
        raise BadInput(
            f"the state has {before} partitions, and a resize only adds some. For fewer, take a backup and "
            f"restore it with --partitions {count}"
        )
    if count == before and not found[0].moving:
        return before
    found += [await _resizable(cluster, topics.changelog, number, count) for number in range(1, before)]
    cut = _cut(found)
    if not found[0].moving:
        await refuse_running_workers(cluster)
        async for _ in cut.in_flight(cluster, topics.forwarded):
            pass  # If the forwarded topic has lost records, that fails here, before anything is written.
    topics = await enlarge_topics(cluster, topics, count)

    async def as_moving(partition: int, head: Head | None) -> Head:
        if partition >= before:
            return head if head and head.moving else empty_head(found, partition, Move(count))
        if not head or _position(head, partition).moved != cut.positions[0].moved:
            raise Transient("someone else has resized the state meanwhile")
        head.moving = head.moving or Move(count)
        return head

    async with aclosing(Mover(cluster, topics, resources.memory)) as mover:
        heads = await mover.claim(count, as_moving)
        cut, sources, done = _cut(heads[:before]), heads[:before], 0
        checkpoint = max(cut.checkpoints) + 2  # The number between is for the parcels in flight.
        for family in Family.all(sources, heads, in_place=True):
            for source in family.sources:
                if family.lacking_roster:
                    with closing(temporary_store()) as store:
                        copy = ChangelogCopy(cluster, topics.changelog, source, store)
                        stored = await copy.checked(part_of(progress, 2 * done, 2 * before))
                        if not stored.moving or stored.contents != heads[source].contents:
                            raise Transient(f"{copy.reader.name} does not end in our own last write")
                        await mover.write_steps(family.thread_steps(source, store, mover.budget))
                progress((done := done + 1) / before)
            await mover.write_steps(family.roster_steps())
            family.finish(checkpoint, republish=False)
        old = cut.positions[0]
        position = Position(count, old.rankings, checkpoint, old.ids, cut.votes)
        await mover.finish(heads, position, cut.in_flight(cluster, topics.forwarded))
    return before


async def _resizable(cluster: Cluster, changelog: Topic, partition: int, count: int) -> Head:
    if not (head := await last_head(cluster, changelog, partition)):
        raise no_state(f"{changelog.name}[{partition}]")
    if head.moving and (head.moving.backup or head.moving.partitions != count):
        raise Failure(head.moving.advice)
    refuse_format_1(head, f"{changelog.name}[{partition}]")
    return head


def _position(head: Head, partition: int) -> Position:
    position = Position.of(head, partition)
    assert position
    return position


def _cut(heads: list[Head]) -> Cut:
    return Cut.of(
        [Position.of(head, number) for number, head in enumerate(heads)], [head.checkpoint for head in heads]
    )

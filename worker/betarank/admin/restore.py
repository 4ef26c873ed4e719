"""Writing a backup's state into a prefix that has none."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing, closing, suppress

import msgspec

from betarank.admin.backup_file import Backup
from betarank.admin.cut import Cut
from betarank.admin.mover import Mover, refuse_running_workers
from betarank.admin.progress import Progress
from betarank.admin.resources import Resources
from betarank.admin.stale_rankings import StaleRankings
from betarank.disk.folder import temporary_store
from betarank.disk.local_store import Bookmark
from betarank.errors import BadInput, Failure
from betarank.kafka.cluster import REQUEST_SECONDS, Cluster, Topic
from betarank.kafka.offsets import last_stable_offset
from betarank.kafka.reader import Reader
from betarank.kafka.requests import EARLIEST
from betarank.kafka.topics import Topics, check_topics, enlarge_topics, ensure_topics
from betarank.state.checksums import Damaged
from betarank.state.head import Head, Move
from betarank.state.moving import Family, empty_head
from betarank.state.record_keys import is_ours
from betarank.stream.layout import last_head
from betarank.stream.position import Place, Position


async def restore(resources: Resources, backup: Backup, start: int | None, progress: Progress) -> list[Head]:
    """Follows the steps in mover.py. `start` is `--from`. Returns the new partitions' heads."""
    cluster, prefix, cut = resources.cluster, resources.cluster.settings.prefix, backup.summary.cut
    count = cluster.settings.partitions or len(cut.positions)
    sources = [Head.load(next(backup.records(number))[0][1]) for number in range(len(cut.positions))]
    move = Move(count, backup.checksum)

    await cluster.greet()
    found = await cluster.describe([f"{prefix}.votes", f"{prefix}.changelog"])
    votes, changelog = found.get(f"{prefix}.votes"), found.get(f"{prefix}.changelog")
    if changelog:
        for partition in range(len(changelog.leaders)):
            await _refuse_state(cluster, changelog, partition, move)
    places = await _places(cluster, votes, cut, start) if votes else {}
    topics, _ = await check_topics(cluster, Topics(*await ensure_topics(cluster, partitions=count)))
    await refuse_running_workers(cluster)
    topics = await enlarge_topics(cluster, topics, count)

    async def as_moving(partition: int, _: Head | None) -> Head:
        """A restore that is run again writes the same records again, so it starts from empty heads."""
        await _refuse_state(cluster, topics.changelog, partition, move)
        return empty_head(sources, partition, msgspec.structs.replace(move))

    async def in_flight() -> AsyncIterator[tuple[bytes, int]]:
        for parcel in backup.parcels():
            yield parcel

    async with aclosing(Mover(cluster, topics, resources.memory)) as mover:
        heads, done = await mover.claim(count, as_moving), 0
        stale = StaleRankings(
            cluster, topics.rankings, backup.summary, _next_version(backup, sources), resources.limit
        )
        for family in Family.all(sources, heads, in_place=False):
            for source in family.sources:
                with closing(temporary_store()) as store:
                    for records in backup.records(source):
                        store.write(records, Bookmark(0, 0))
                    await mover.write_steps(family.thread_steps(source, store, mover.budget))
                    async for tombstones in stale.tombstones(source, store):
                        await mover.commit(tombstones)
                progress((done := done + 1) / len(sources))
            await mover.write_steps(family.roster_steps())
        checkpoint = stale.version + 2  # The number between is for the parcels in flight.
        for family in Family.all(sources, heads, in_place=False):
            family.finish(checkpoint, republish=True)
        ids = {role: topic.id for role, topic in topics._asdict().items()}
        position = Position(count, stale.layout.rankings, checkpoint, ids, places, backup=backup.checksum)
        await mover.finish(heads, position, in_flight())
    return heads


def _next_version(backup: Backup, sources: list[Head]) -> int:
    """A ranking version above any that was published since the backup.

    A version is a checkpoint's number, and no partition keeps up a checkpoint every millisecond.
    """
    return max(head.checkpoint for head in sources) + max(time.time_ns() // 10**6 - backup.summary.time, 1)


async def _refuse_state(cluster: Cluster, changelog: Topic, partition: int, move: Move) -> None:
    """Fail if the partition holds any state but that of an earlier try of this restore, still unused."""
    with closing(Reader(cluster, changelog, partition, REQUEST_SECONDS)) as reader:
        first, end = await reader.offset_at(EARLIEST), await last_stable_offset(cluster, changelog, partition)
        has_state = first > 0
        while not has_state and reader.position < end:
            has_state = any(is_ours(key) for key, _ in (await reader.read()).pairs())
    head = None
    with suppress(Damaged):
        head = await last_head(cluster, changelog, partition) if has_state and not first else None
    if head and head.moving:
        if (head.moving.partitions, head.moving.backup) != (move.partitions, move.backup):
            raise Failure(head.moving.advice)
        return
    if head and (position := Position.of(head, partition)) and position.moved == head.checkpoint:
        has_state = (position.partitions, position.backup) != (move.partitions, move.backup)
    if has_state:
        raise Failure(
            f"{changelog.name} holds state, so nothing was restored: choose another --prefix, or to replace "
            "that state, stop the workers and delete that topic"
        )


async def _places(cluster: Cluster, votes: Topic, cut: Cut, start: int | None) -> dict[int, Place]:
    """Where to go on in each partition of the votes topic."""
    if votes.id == cut.positions[0].ids["votes"]:
        if start is not None:
            raise BadInput(
                f"{votes.name} is the topic that the backup read, and it knows its place: leave --from out"
            )
        return cut.votes
    places, clock = {}, max((place.clock for place in cut.votes.values()), default=0)
    for partition in range(len(votes.leaders)):
        with closing(Reader(cluster, votes, partition, REQUEST_SECONDS)) as reader:
            first, end = await reader.bounds()
            if start is None and first < end:
                raise BadInput(
                    f"{votes.name} has records, and is not the topic that the backup read. Say where those "
                    "that the backup lacks begin: --from start, end or a time"
                )
            chosen = first if start is None else await reader.offset_at(start)
        places[partition] = Place(end if chosen < 0 else chosen, clock=clock)
    return places

"""The bridge's loop, from one recovery until it stops or Kafka fails."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import chain
from typing import NamedTuple

from betarank.bridge import snapshots
from betarank.bridge.changes import Absent
from betarank.bridge.feed import Feed, Rewrite, Step
from betarank.bridge.feeds import Feeds
from betarank.bridge.router import Router
from betarank.bridge.status import BridgeStatus
from betarank.bridge.tables import Voters
from betarank.disk.local_store import Bookmark, LocalStore
from betarank.errors import Failure
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.log_filters import COMPLAINT_SECONDS
from betarank.kafka.producer import Message, Producer
from betarank.kafka.records import STEP_BYTES, STEP_RECORDS, BatchTooLarge, Records
from betarank.kafka.topics import same_topic
from betarank.stream.rejected import Rejected

log = logging.getLogger(__name__)

# Seconds between checkpoints: at least, so that commits don't crowd out the work, and under a backlog.
CHECKPOINT_SECONDS_MIN, CHECKPOINT_SECONDS_MAX = 0.025, 1.0
# Bytes of --memory for each event of a checkpoint. With the longest ids one takes about a fifth of this.
_MEMORY_PER_EVENT = 2**14
# Bytes of rejected records that count as one event.
_REJECTED_BYTES_PER_EVENT = 1000
# Seconds between looks for new topics and partitions. Connect makes a topic with its table's first row.
LOOK_SECONDS = 1
# Seconds between tries while the registry is absent.
_RETRY_SECONDS = 1


class Targets(NamedTuple):
    votes: Topic
    rejected: Topic
    state: Topic

    async def refreshed(self, cluster: Cluster) -> "Targets":
        """With any partitions that were added. It fails if one of them is not the topic that it was."""
        found = await cluster.describe([topic.name for topic in self])
        return Targets(*(same_topic(topic, found) for topic in self))


class Relay:
    def __init__(
        self,
        cluster: Cluster,
        producer: Producer,
        targets: Targets,
        store: LocalStore,
        router: Router,
        feeds: Feeds,
        status: BridgeStatus,
    ) -> None:
        self._settings, self._producer, self._targets = cluster.settings, producer, targets
        self._store, self._router, self._feeds, self._status = store, router, feeds, status
        self._cluster, self._head = cluster, router.state.head
        self.is_committing = False
        # These four are emptied at each checkpoint. The group's offsets only show our lag to others.
        self._changes, self._rejects = Counter[str](), Counter[str]()
        self._rejected: list[Rejected] = []
        self._offsets: dict[tuple[str, int], tuple[int, str]] = {}

    async def run(self, read_to: int, stopping: asyncio.Event, *, accept_gap: bool) -> None:
        """`read_to` is the offset of the state's topic at which recovery ended."""
        await self._feeds.add_new(accept_gap=accept_gap)
        await self._checkpoint(read_to)
        self._status.recovered, self._status.restarting_since = True, None
        looked_at = time.monotonic()
        while not stopping.is_set():
            await self._feeds.wait(LOOK_SECONDS)
            start = time.monotonic()
            await self._take_in(until=start + CHECKPOINT_SECONDS_MAX)
            await self._settle_snapshots()
            if self._offsets:
                await self._checkpoint()
            if start - looked_at >= LOOK_SECONDS:
                with suppress(Transient):  # The readers complain of an outage.
                    looked_at, self._targets = start, await self._targets.refreshed(self._cluster)
                    await self._feeds.add_new(accept_gap=accept_gap)
            await asyncio.sleep(start + CHECKPOINT_SECONDS_MIN - time.monotonic())

    async def _take_in(self, until: float) -> None:
        """Translate what has been fetched, and go on until then while there is a backlog."""
        while True:
            for feed in self._feeds.due:
                if feed.reader.fetching().done():
                    await self._read(feed)
            if time.monotonic() > until or not any(feed.reader.behind for feed in self._feeds.all):
                return
            await self._feeds.wait(until - time.monotonic())

    async def _read(self, feed: Feed) -> None:
        reader, topic = feed.reader, feed.table.topic
        records, step = await self._step(feed)
        if step.place.offset != feed.place.offset:
            self._offsets[topic, reader.partition] = step.place.offset, ""
        feed.advance(step)
        self._changes[topic] += len(records.offset)
        if step.rejects:
            self._reject(feed, records, step)
        self._status.lag[topic] = sum(each.reader.lag for each in self._feeds.all if each.table is feed.table)
        await self._checkpoint_if_full()

    async def _step(self, feed: Feed, rewrite: Rewrite | None = None) -> tuple[Records, Step]:
        """Read a few thousand records, and put their events in the outbox."""
        try:
            records = await feed.reader.poll(STEP_RECORDS, STEP_BYTES)
        except BatchTooLarge as error:
            raise Failure(f"in {feed.reader.name}, {error}: lower Connect's producer.batch.size") from None
        step = await self._translate(feed, records, rewrite)
        for _ in self._router.route(step.translation):
            await self._checkpoint_if_full()
        return records, step

    async def _translate(self, feed: Feed, records: Records, rewrite: Rewrite | None) -> Step:
        status, complained = self._status, -float(COMPLAINT_SECONDS)
        while True:
            try:
                step = await asyncio.to_thread(feed.step, records, rewrite)  # It may wait for the registry.
            except Absent as error:
                status.registry_failing_since = status.registry_failing_since or time.monotonic()
                if time.monotonic() - complained > COMPLAINT_SECONDS:
                    complained = time.monotonic()
                    log.warning("%s waits for the schema registry: %s", feed.reader.name, error)
                if self._offsets:
                    await self._checkpoint()
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                status.registry_failing_since = None
                return step

    def _reject(self, feed: Feed, records: Records, step: Step) -> None:
        reader, (row, _, message) = feed.reader, step.rejects[0]
        if not (self._status.rejects[reader.topic.name] or self._rejects[reader.topic.name]):
            log.warning(
                "rejected offset %d of partition %d of %s. See %s. More of this topic are only counted",
                *(records.offset[row], reader.partition, message, self._targets.rejected.name),
            )
        self._rejects[reader.topic.name] += len(step.rejects)
        self._rejected.append(Rejected(reader.partition, records, step.rejects, reader.topic.name))

    async def _settle_snapshots(self) -> None:
        for topic, progress in self._head.topics.items():
            feeds = [feed for feed in self._feeds.all if feed.table.topic == topic]
            if feeds and isinstance(feeds[0].table, Voters):
                continue  # Deleting a person means nothing.
            while feeds and (snapshot := snapshots.next_to_settle(progress, feeds)):
                if rewrite := snapshots.taking_back(progress, snapshot, topic):
                    for feed in feeds:
                        await self._read_again(feed, rewrite, snapshot.start)
                snapshot.is_settled = True  # A crash before the next checkpoint only repeats the events.
                await self._checkpoint()

    async def _read_again(self, feed: Feed, rewrite: Rewrite, until: int) -> None:
        again = self._feeds.again(feed)
        with closing(again.reader) as reader:
            reader.position, _ = await reader.bounds()
            while reader.position < feed.reader.position and again.place.version < until:
                again.advance((await self._step(again, rewrite))[1])
                await self._checkpoint_if_full()

    async def _checkpoint_if_full(self) -> None:
        held = len(self._router.outbox) + self._router.state.unsaved
        held += sum(rejected.nbytes for rejected in self._rejected) // _REJECTED_BYTES_PER_EVENT
        if held * _MEMORY_PER_EVENT > self._settings.memory:
            await self._checkpoint()

    async def _checkpoint(self, read_to: int | None = None) -> None:
        votes, rejected, state = self._targets
        events, records = len(self._router.outbox), self._router.state.take_changes()
        placed = self._router.outbox.take(len(votes.leaders))
        writes: dict[tuple[str, int], Iterable[Message]] = {(votes.name, at): placed[at] for at in placed}
        writes[state.name, 0] = [(key, value, ()) for key, value in records]
        if self._rejected:
            writes[rejected.name, 0] = chain(*self._rejected)
        self.is_committing = True
        await self._producer.begin()
        landed = (await self._producer.write(writes))[state.name, 0]
        # A broker that has just lost leadership can report an old end offset, so recovery may have stopped
        # short. If our first write lands past the offset that we read to, recover again.
        if read_to is not None and landed > read_to:
            raise Transient(f"{state.name} goes on after offset {read_to}")
        # Before this, nothing has happened; after it, the events, the state and the places all have.
        await self._producer.commit(f"{self._settings.prefix}-bridge", self._offsets)
        self.is_committing = False
        # Lost in a crash, or with the disk: the next start reads these records from the topic.
        self._store.write(records, Bookmark(landed + len(records) - 1, time.time()))
        self._count(events)

    def _count(self, events: int) -> None:
        status, head = self._status, self._head
        status.changes.update(self._changes)
        status.rejects.update(self._rejects)
        status.events, status.moves = status.events + events, status.moves + self._router.moves
        status.comments, status.waiting, status.store_bytes = head.comments, head.waiting, self._store.nbytes
        self._router.moves = 0
        self._changes, self._rejects, self._rejected, self._offsets = Counter(), Counter(), [], {}

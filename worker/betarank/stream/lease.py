"""One worker's tenure of a partition. Its state and its producer live and die together.

The numbered steps are those of docs/guarantees.md.
"""

import asyncio
import logging
import math
import time
from collections import Counter
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from betarank.errors import Failure
from betarank.events.rejects import Reason
from betarank.kafka.cluster import Cluster
from betarank.kafka.producer import Producer, Writes
from betarank.kafka.records import BatchTooLarge
from betarank.kafka.topics import RESTORE, Topics
from betarank.state.cache import Limit
from betarank.state.checksums import Damaged
from betarank.state.keys import PROBE
from betarank.state.partition import Changes, PartitionState
from betarank.store.database import Database
from betarank.stream.copier import Copier
from betarank.stream.horizon import LOOK_SECONDS, OFFSETS_SECONDS, Lookout, Settler, progress_note
from betarank.stream.input import Input
from betarank.stream.inputs import Inputs
from betarank.stream.intake import Intake
from betarank.stream.layout import Layout
from betarank.stream.memory import Memory
from betarank.stream.pace import Pace
from betarank.stream.position import Position
from betarank.stream.recovery import recover
from betarank.stream.replica import Replica, Stale
from betarank.stream.solo import Solo
from betarank.stream.status import PartitionStatus, Status
from betarank.stream.table import TableStore

log = logging.getLogger(__name__)

# Seconds between checkpoints: at least, so that commits don't crowd out the work, and under a backlog.
CHECKPOINT_SECONDS_MIN, CHECKPOINT_SECONDS_MAX = 0.025, 1.0
# Seconds between steps of sweeping and republishing, which leaves most of the time to votes.
TIDY_SECONDS = 0.1
# Records of the votes topic that cost as much as one parcel does by itself.
_PARCEL_RECORDS = 60


@dataclass
class Worker:
    """What a worker's partitions share."""

    cluster: Cluster
    topics: Topics
    """As last seen. Partitions can be added to them."""
    layout: Layout
    database: Database
    table: TableStore
    memory: Memory
    status: Status
    nulls_kept_seconds: float
    solo: Solo = field(default_factory=Solo)

    @cached_property
    def lookout(self) -> Lookout:
        return Lookout(self.cluster, self.topics, self.layout)


class Lease:
    def __init__(self, worker: Worker, partition: int, status: PartitionStatus, replica: Replica) -> None:
        self._worker, self._partition, self._status, self._replica = worker, partition, status, replica
        self._settings, self._topics = worker.cluster.settings, worker.topics
        self._producer = Producer(worker.cluster, f"{self._settings.prefix}-{partition}")
        self._inputs = Inputs(worker.cluster, worker.topics, worker.layout, partition)
        self._pace = Pace(worker.memory, self._settings.top)
        self._committed, self._wake = asyncio.Lock(), asyncio.Event()
        self._stopping, self._sql_ahead = False, 0
        self._read_to: int | None = None
        self._shown: dict[int, int] = {}
        """The offsets that the group was last given."""
        self._shown_at, self._tidied_at = -math.inf, 0.0

    def stop(self) -> None:
        """Let `run` return after one more checkpoint."""
        self._stopping = True
        self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    async def run(self) -> None:
        worker, replica, loop = self._worker, self._replica, asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            limit = stack.enter_context(
                worker.memory.share(lambda: loop.call_soon_threadsafe(self._wake.set))
            )
            stack.push_async_callback(self._producer.close)
            stack.callback(self._inputs.close)
            await self._producer.start()  # 1. From here on, no earlier owner can commit.
            await replica.catch_up()  # 2. So this is all that was ever committed.
            replica.reader.close()
            self._read_to = replica.reader.position
            try:
                state, position, copier = await self._open(limit)
            except Damaged as damage:
                if not replica.is_fresh:
                    raise  # The local store may be at fault.
                await self._probe()
                raise Failure(
                    f"in {replica.reader.name}, {damage}, so its tallies can't be trusted: {RESTORE}"
                ) from None
            self._status.role = "active"
            self._count_state(state)
            log.info("partition %d is active at checkpoint %d", self._partition, state.head.checkpoint)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(copier.run())
                with closing(Settler(self._worker.lookout, state, self._status)) as settler:
                    await self._lead(state, position, copier, settler)
                copier.stop()

    async def _open(self, limit: Limit) -> tuple[PartitionState, Position, Copier]:
        """Check and open the stored state, and commit a first checkpoint."""
        worker = self._worker
        state, position = await recover(self._replica, self._topics, worker.layout, limit)
        await self._inputs.resume(position, self._replica.timestamp)
        copier = Copier(
            worker.database, self._settings.prefix, self._partition, worker.layout, state, worker.memory,
            worker.solo, self._committed, self._status, self._doubt,
        )  # fmt: skip
        await copier.check_mark()
        await self._refuse_sql_ahead(state)
        await self._checkpoint(self._intake(state, position))
        if state.head.migration:
            log.info("partition %d is being converted from stored format 1. Its votes wait", self._partition)
        while state.head.migration:
            await asyncio.sleep(self._producer.throttled_until - time.monotonic())
            await self._checkpoint(self._intake(state, position))
        return state, position, copier

    def _intake(self, state: PartitionState, position: Position) -> Intake:
        return Intake(self._topics, self._worker.layout, self._partition, state, position, self._worker.solo)

    async def _lead(
        self, state: PartitionState, position: Position, copier: Copier, settler: Settler
    ) -> None:
        while not self._stopping:
            await self._inputs.add_new(self._worker.topics.votes)
            await self._wait_for_work(state)
            await self._committed.acquire()  # An error leaves it held: SQL must never see that state.
            await self._refuse_sql_ahead(state)
            start, intake = time.monotonic(), self._intake(state, position)
            await self._take_in(intake, start)  # 3. In memory only.
            settler.step(self._inputs.forwarded.reader)
            if any(each.has_moved for each in self._inputs) or state.untidy or self._offsets_are_due():
                await self._checkpoint(intake)  # 4. Before this, nothing has happened; after it, all has.
            state.shrink()
            self._count_state(state)
            self._status.unpublished_since = None
            self._committed.release()
            copier.notify(start)  # 5. Lost in a crash: the next owner rewrites what is newer than the mark.
            await asyncio.sleep(start + CHECKPOINT_SECONDS_MIN - time.monotonic())

    async def _wait_for_work(self, state: PartitionState) -> None:
        """Returns at least as often as a fetch does, once a quota lets us write again."""
        woken = asyncio.create_task(self._wake.wait())
        try:
            if (throttle := self._producer.throttled_until - time.monotonic()) > 0:
                await asyncio.wait([woken], timeout=throttle)  # Within a transaction it would time that out.
            waits = [woken, *(each.reader.fetching() for each in self._inputs.due)]
            timeout = TIDY_SECONDS if state.untidy or self._status.erasure_waiting_since else None
            await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            woken.cancel()
            self._wake.clear()

    async def _take_in(self, intake: Intake, start: float) -> None:
        """Apply what has been fetched, and go on while there is a backlog, up to a checkpoint's limits."""
        while True:
            readers = [each.reader for each in self._inputs.due]
            for each in self._inputs.due:
                if each.reader.fetching().done():
                    self._status.unpublished_since = start
                    await self._take_step(each, intake)
            self._status.lag = sum(each.reader.lag for each in self._inputs)
            backlog = [reader.fetching() for reader in readers if reader.behind]
            left = start + CHECKPOINT_SECONDS_MAX - time.monotonic()
            if not backlog or left <= 0 or intake.pending_bytes > self._pace.budget:
                return
            if not any(fetch.done() for fetch in backlog):
                await asyncio.wait(backlog, timeout=left, return_when=asyncio.FIRST_COMPLETED)

    async def _take_step(self, source: Input, intake: Intake) -> None:
        """A few milliseconds' work, in this partition's turn."""
        await self._worker.solo.wait()
        count, size = self._pace.step
        if source is self._inputs.forwarded:
            await intake.take_forwarded(await source.read(count // _PARCEL_RECORDS, size // 4))
            return
        try:
            await intake.take_votes(source.reader.partition, source.place, await source.read(count, size))
        except BatchTooLarge as error:
            intake.reject_batch(source.reader.partition, error)

    async def _checkpoint(self, intake: Intake) -> None:
        topics, partition, start, position = self._topics, self._partition, time.monotonic(), intake.position
        if tidy := start - self._tidied_at >= TIDY_SECONDS:
            self._tidied_at = start
        position.ids = {role: topic.id for role, topic in topics._asdict().items()}
        position.timestamp, position.store_bytes = time.time_ns() // 10**6, self._replica.store.nbytes
        for each in self._inputs:
            each.save()
        state, layout, pace, estimate = intake.state, self._worker.layout, self._pace, intake.pending_bytes
        position.save(state.head)
        state.head.rejects = dict(intake.rejects + Counter(state.head.rejects))
        changes = await self._worker.solo.run(
            state.dirty_threads, state.take_changes, pace.share, tidy=tidy, any_size=pace.kafka_keeps_up
        )
        intake.writes[topics.changelog.name, partition] += [(*record, ()) for record in changes.changelog]
        for target, rankings in layout.place_rankings(partition, changes.rankings).items():
            intake.writes[topics.rankings.name, target] += rankings
        shown = {
            (topics.votes.name, number): (place.offset, progress_note(topics.votes, layout, place.clock))
            for number, place in (position.votes.items() if self._offsets_are_due() else ())
        }
        writing, for_rejected = (
            time.monotonic(),
            (topics.rejected.name, partition % len(topics.rejected.leaders)),
        )
        rejected = {for_rejected: chain(*intake.rejected)} if intake.rejected else {}
        landed = await self._commit({**intake.writes, **rejected}, shown, position.timestamp)
        if shown:
            self._shown, self._shown_at = self._inputs.offsets, start
        pace.adjust(
            max(time.monotonic(), self._producer.throttled_until) - writing,
            wanted_more=estimate > pace.budget // 4 or changes.wants_more or state.untidy,
        )
        # Lost in a crash, or with the disk: the next owner reads these records from the changelog.
        await self._worker.solo.run(
            len(changes.changelog), self._replica.write_committed, changes.changelog, landed
        )
        self._count(intake, changes, time.monotonic() - start)

    async def _commit(
        self, writes: Writes, offsets: dict[tuple[str, int], tuple[int, str]], timestamp: int | None = None
    ) -> int:
        """Returns the offset of the first record written to the changelog."""
        changelog, read_to = self._topics.changelog.name, self._read_to
        await self._producer.begin()
        landed = await self._producer.write(writes, timestamp)
        # A broker that has just lost leadership can report an old end offset, so recovery may have stopped
        # short. If our first write lands past the offset that we read to, recover again.
        if read_to is not None and landed[changelog, self._partition] > read_to:
            raise Stale(f"{changelog}[{self._partition}] goes on after offset {read_to}")
        await self._producer.commit(self._settings.prefix, offsets)
        self._read_to = None
        return landed[changelog, self._partition]

    async def _probe(self) -> None:
        """Before we blame the changelog, make sure that we still own it and have read all of it."""
        await self._commit({(self._topics.changelog.name, self._partition): [(PROBE, None, [])]}, {})

    async def _refuse_sql_ahead(self, state: PartitionState) -> None:
        """SQL is usually ahead because a later owner has written to it. Then the probe fails."""
        if self._sql_ahead > state.head.checkpoint:
            await self._probe()
            raise Failure(
                f"the database is at checkpoint {self._sql_ahead} of partition {self._partition}, "
                "which the changelog has lost. Give the worker an empty database to go on from Kafka"
            )

    def _offsets_are_due(self) -> bool:
        """The group's offsets cost two more requests, so only a waiting erasure gets them often."""
        age, moved = time.monotonic() - self._shown_at, self._inputs.offsets != self._shown
        if self._status.erasure_waiting_since:  # Even unmoved: someone may have reset or deleted the group.
            return age >= (LOOK_SECONDS if moved else OFFSETS_SECONDS) or (moved and self._stopping)
        return moved and (age >= OFFSETS_SECONDS or self._stopping)

    def _doubt(self, checkpoint: int) -> None:
        self._sql_ahead = checkpoint
        self._wake.set()

    def _count(self, intake: Intake, changes: Changes, seconds: float) -> None:
        total = self._worker.status
        for reason, (partition, offset) in intake.first_rejects.items():
            if not total.rejects[reason]:  # The record itself stays out of the log, as it may name a voter.
                log.log(
                    logging.INFO if reason == Reason.THREAD_CLOSED else logging.WARNING,
                    "rejected %s[%d] at offset %d as %s: see %s. More of this kind are only counted",
                    *(self._topics.votes.name, partition, offset, reason, self._topics.rejected.name),
                )
        total.votes += intake.votes
        total.forwards += intake.forwards
        total.rejects.update(intake.rejects)
        total.drops.update(changes.drops)
        total.checkpoint_seconds.observe(seconds)

    def _count_state(self, state: PartitionState) -> None:
        status, head, cache = self._status, state.head, state.cache
        status.comments, status.voter_records = head.comments, head.voter_records
        status.state_bytes, status.store_bytes = cache.nbytes, self._replica.store.nbytes
        status.bans_unfinished = state.roster_walk.unfinished_bans
        status.erasures_unfinished = state.roster_walk.unfinished - status.bans_unfinished
        self._worker.status.loads, cache.loads = self._worker.status.loads + cache.loads, 0

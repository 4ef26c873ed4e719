"""One worker's tenure of a partition. Its state and its producer live and die together.

The numbered steps are those of docs/guarantees.md.
"""

import asyncio
import logging
import math
import time
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import msgspec

from betarank.errors import Failure
from betarank.events.rejects import Reason
from betarank.kafka.cluster import Cluster
from betarank.kafka.producer import Producer, Writes
from betarank.kafka.reader import Reader
from betarank.kafka.records import BatchTooLarge
from betarank.kafka.topics import Topics
from betarank.state.threads import Changes, Threads
from betarank.store.database import Database
from betarank.stream.copier import Copier
from betarank.stream.horizon import LOOK_SECONDS, OFFSETS_SECONDS, Lookout, Settler, progress_note
from betarank.stream.inputs import Input
from betarank.stream.intake import Intake
from betarank.stream.pace import Pace
from betarank.stream.position import POSITION, Position
from betarank.stream.recovery import recover
from betarank.stream.replica import Replica, Stale
from betarank.stream.status import PartitionStatus, Status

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
    database: Database
    status: Status
    nulls_kept_seconds: float

    @cached_property
    def lookout(self) -> Lookout:
        return Lookout(self.cluster, self.topics)


class Lease:
    def __init__(self, worker: Worker, partition: int, status: PartitionStatus) -> None:
        self._worker, self._partition, self._status = worker, partition, status
        self._settings, self._topics = worker.cluster.settings, worker.topics
        self._producer = Producer(worker.cluster, f"{self._settings.prefix}-{partition}")
        self._votes = Input("votes", Reader(worker.cluster, worker.topics.votes, partition))
        self._forwarded = Input("forwarded", Reader(worker.cluster, worker.topics.forwarded, partition))
        self._inputs, self._pace = [self._votes, self._forwarded], Pace()
        self._committed, self._wake = asyncio.Lock(), asyncio.Event()
        self._stopping, self._sql_ahead = False, 0
        self._read_to: int | None = None
        self._shown, self._shown_at, self._tidied_at = -1, -math.inf, 0.0
        self.threads: Threads | None = None

    def stop(self) -> None:
        """Let `run` return after one more checkpoint."""
        self._stopping = True
        self._wake.set()

    async def run(self, replica: Replica) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._producer.close)
            for each in self._inputs:
                stack.callback(each.reader.close)
            await self._producer.start()  # 1. From here on, no earlier owner can commit.
            await replica.catch_up()  # 2. So this is all that was ever committed.
            replica.reader.close()
            self._read_to = replica.reader.position
            threads, position = await recover(replica, self._topics, self._inputs)
            self.threads = threads
            copier = Copier(
                self._worker.database, self._settings.prefix, self._partition, threads, self._committed,
                self._status, self._doubt,
            )  # fmt: skip
            await copier.check_mark()
            await self._refuse_sql_ahead(threads)
            await self._checkpoint(Intake(self._topics, self._partition, threads, position))
            self._status.role = "active"
            log.info("partition %d is active at checkpoint %d", self._partition, threads.head.checkpoint)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(copier.run())
                with closing(Settler(self._worker.lookout, threads, self._status)) as settler:
                    await self._lead(threads, position, copier, settler)
                copier.stop()

    async def _lead(self, threads: Threads, position: Position, copier: Copier, settler: Settler) -> None:
        while not self._stopping:
            await self._wait_for_work(threads)
            await self._committed.acquire()  # An error leaves it held: SQL must never see that state.
            await self._refuse_sql_ahead(threads)
            start, intake = time.monotonic(), Intake(self._topics, self._partition, threads, position)
            await self._take_in(intake, start)  # 3. In memory only.
            settler.step(self._forwarded.reader)
            moved = any(each.reader.position != position.offsets[each.role] for each in self._inputs)
            if moved or threads.untidy or self._offsets_are_due():
                await self._checkpoint(intake)  # 4. Before this, nothing has happened; after it, all has.
            self._status.unpublished_since = None
            self._committed.release()
            copier.notify(start)  # 5. Lost in a crash: the next owner rewrites what is newer than the mark.
            await asyncio.sleep(start + CHECKPOINT_SECONDS_MIN - time.monotonic())

    async def _wait_for_work(self, threads: Threads) -> None:
        """Returns at least as often as a fetch does, once a quota lets us write again."""
        woken = asyncio.create_task(self._wake.wait())
        try:
            if (throttle := self._producer.throttled_until - time.monotonic()) > 0:
                await asyncio.wait([woken], timeout=throttle)  # Within a transaction it would time that out.
            waits = [woken, *(each.reader.fetching() for each in self._inputs)]
            timeout = TIDY_SECONDS if threads.untidy or self._status.erasure_waiting_since else None
            await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            woken.cancel()
            self._wake.clear()

    async def _take_in(self, intake: Intake, start: float) -> None:
        """Apply what has been fetched, and go on while there is a backlog, up to a checkpoint's limits."""
        readers = [each.reader for each in self._inputs]
        while True:
            for each in self._inputs:
                if each.reader.fetching().done():
                    self._status.unpublished_since = start
                    await self._take_step(each, intake)
            self._status.lag = sum(reader.lag for reader in readers)
            backlog = [reader.fetching() for reader in readers if reader.behind]
            left = start + CHECKPOINT_SECONDS_MAX - time.monotonic()
            if not backlog or left <= 0 or intake.pending_bytes > self._pace.budget:
                return
            if not any(fetch.done() for fetch in backlog):
                await asyncio.wait(backlog, timeout=left, return_when=asyncio.FIRST_COMPLETED)

    async def _take_step(self, source: Input, intake: Intake) -> None:
        """A few milliseconds' work, in this partition's turn."""
        count, size = self._pace.step
        if intake.threads.wants_room:
            await asyncio.to_thread(intake.threads.make_room)
        if source is self._forwarded:
            intake.take_forwarded(await source.read(count // _PARCEL_RECORDS, size // 4))
            return
        try:
            intake.take_votes(await source.read(count, size))
        except BatchTooLarge as error:
            intake.reject_batch(error)

    async def _checkpoint(self, intake: Intake) -> None:
        topics, partition, start, position = self._topics, self._partition, time.monotonic(), intake.position
        if tidy := start - self._tidied_at >= TIDY_SECONDS:
            self._tidied_at = start
        estimate = intake.pending_bytes
        changes: Changes = await asyncio.to_thread(intake.threads.take_changes, tidy=tidy * self._pace.share)
        position.ids = {role: topic.id for role, topic in topics._asdict().items()}
        position.timestamp = time.time_ns() // 10**6
        for each in self._inputs:
            each.save(position)
        changelog = [(POSITION, msgspec.json.encode(position)), *changes.changelog]
        intake.writes[topics.changelog.name, partition] += [(key, value, ()) for key, value in changelog]
        intake.writes[topics.rankings.name, partition] += changes.rankings
        progress = position.offsets["votes"], progress_note(topics.votes, position.clock)
        shown = {(topics.votes.name, partition): progress} if self._offsets_are_due() else {}
        writing = time.monotonic()
        rejected = {(topics.rejected.name, partition): chain(*intake.rejected)} if intake.rejected else {}
        await self._commit({**intake.writes, **rejected}, shown, position.timestamp)
        if shown:
            self._shown, self._shown_at = position.offsets["votes"], start
        self._pace.adjust(
            max(time.monotonic(), self._producer.throttled_until) - writing,
            wanted_more=estimate > self._pace.budget // 4 or intake.threads.untidy,
            partitions=sum(each.role != "standby" for each in self._worker.status.partitions.values()),
        )
        self._count(intake, changes, time.monotonic() - start)

    async def _commit(
        self, writes: Writes, offsets: dict[tuple[str, int], tuple[int, str]], timestamp: int | None = None
    ) -> None:
        changelog, read_to = self._topics.changelog.name, self._read_to
        await self._producer.begin()
        landed = await self._producer.write(writes, timestamp)
        # A broker that has just lost leadership can report an old end offset, so recovery may have stopped
        # short. If our first write lands past the offset that we read to, recover again.
        if read_to is not None and landed[changelog, self._partition] > read_to:
            raise Stale(f"{changelog}[{self._partition}] goes on after offset {read_to}")
        await self._producer.commit(self._settings.prefix, offsets)
        self._read_to = None

    async def _refuse_sql_ahead(self, threads: Threads) -> None:
        """SQL is usually ahead because a later owner has written to it. Then this commit fails."""
        if self._sql_ahead > threads.head.checkpoint:
            await self._commit({(self._topics.changelog.name, self._partition): [(b"probe", None, [])]}, {})
            raise Failure(
                f"the database is at checkpoint {self._sql_ahead} of partition {self._partition}, "
                "which the changelog has lost. Give the worker an empty database to go on from Kafka"
            )

    def _offsets_are_due(self) -> bool:
        """The group's offsets cost two more requests, so only a waiting erasure gets them often."""
        age, moved = time.monotonic() - self._shown_at, self._votes.reader.position != self._shown
        if self._status.erasure_waiting_since:  # Even unmoved: someone may have reset or deleted the group.
            return age >= (LOOK_SECONDS if moved else OFFSETS_SECONDS) or (moved and self._stopping)
        return moved and (age >= OFFSETS_SECONDS or self._stopping)

    def _doubt(self, checkpoint: int) -> None:
        self._sql_ahead = checkpoint
        self._wake.set()

    def _count(self, intake: Intake, changes: Changes, seconds: float) -> None:
        total, state = self._worker.status, intake.threads.state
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
        self._status.comments, self._status.voter_records = state.comment_ids.in_use, state.votes.rows
        self._status.state_bytes = state.nbytes + intake.threads.order.nbytes

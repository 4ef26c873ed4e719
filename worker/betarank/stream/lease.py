"""The time for which one worker owns a partition. The state in memory and the producer last just as long.

The numbered steps are those of docs/guarantees.md.
"""

import asyncio
import logging
import time
from contextlib import AsyncExitStack, closing

from betarank.errors import Failure
from betarank.kafka.producer import Producer
from betarank.kafka.records import BatchTooLarge
from betarank.kafka.topics import RESTORE
from betarank.state.cache import Limit
from betarank.state.checksums import Damaged
from betarank.state.partition import PartitionState
from betarank.stream.checkpoint import TIDY_SECONDS, Checkpointer
from betarank.stream.committed import CommittedState
from betarank.stream.copier import Copier, Target
from betarank.stream.input import Input
from betarank.stream.inputs import Inputs
from betarank.stream.intake import Intake
from betarank.stream.position import Position
from betarank.stream.recovery import recover
from betarank.stream.replica import Replica
from betarank.stream.settling import Settler
from betarank.stream.shared import Worker
from betarank.stream.status import PartitionStatus

log = logging.getLogger(__name__)

# Seconds between checkpoints: at least, so that commits don't crowd out the work, and under a backlog.
CHECKPOINT_SECONDS_MIN, CHECKPOINT_SECONDS_MAX = 0.04, 1.0
# One record of the forwarded topic costs about as much as this many of the votes topic, even if it is small.
_PARCEL_RECORDS = 60


class Lease:
    def __init__(self, worker: Worker, partition: int, status: PartitionStatus, replica: Replica) -> None:
        self._worker, self._partition, self._status, self._replica = worker, partition, status, replica
        self._producer = Producer(worker.cluster, f"{worker.cluster.settings.prefix}-{partition}")
        self._topics, self._inputs = (
            worker.topics,
            Inputs(worker.cluster, worker.topics, worker.layout, partition),
        )
        self._wake, self._stopping = asyncio.Event(), False
        self._checkpointer: Checkpointer

    def stop(self) -> None:
        """Let `run` return after one more checkpoint."""
        self._stopping = True
        self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    async def run(self) -> None:
        worker, replica, loop = self._worker, self._replica, asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            limit = stack.enter_context(worker.memory.limit(lambda: loop.call_soon_threadsafe(self.wake)))
            stack.push_async_callback(self._producer.close)
            stack.callback(self._inputs.close)
            await self._producer.start()  # 1. From here on, no earlier owner can commit.
            await replica.catch_up()  # 2. So this is all that was ever committed.
            replica.reader.close()
            self._checkpointer = Checkpointer(worker, self._producer, replica, self._inputs)
            try:
                state, position, committed, copier = await self._open(limit)
            except Damaged as damage:
                if not replica.is_fresh:
                    raise  # The local store may be at fault, so it is cleared and filled again.
                await self._checkpointer.probe()
                raise Failure(
                    f"in {replica.reader.name}, {damage}, so its tallies can't be trusted: {RESTORE}"
                ) from None
            self._status.role = "active"
            self._report_size(state)
            log.info("partition %d is active at checkpoint %d", self._partition, state.head.checkpoint)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(copier.run())
                with closing(Settler(worker.progress, state, self._status)) as settler:
                    await self._lead(state, position, committed, settler)
                copier.stop()

    async def _open(self, limit: Limit) -> tuple[PartitionState, Position, CommittedState, Copier]:
        """Check and open the stored state, and commit a first checkpoint."""
        worker = self._worker
        state, position = await recover(self._replica, self._topics, worker.layout, limit)
        await self._inputs.resume(position, self._replica.timestamp)
        committed = CommittedState(state, self._wake)
        target = Target(worker.database, worker.cluster.settings.prefix, self._partition, worker.layout)
        copier = Copier(target, committed, worker.memory, worker.store_jobs, self._status)
        await copier.check_mark()
        await self._refuse_sql_ahead(committed, state)
        await self._checkpointer.commit(self._intake(state, position), with_offsets=True)
        if state.head.migration:
            log.info("partition %d is being converted from stored format 1. Its votes wait", self._partition)
        while state.head.migration:
            await asyncio.sleep(self._producer.throttled_until - time.monotonic())
            await self._checkpointer.commit(self._intake(state, position), with_offsets=False)
        return state, position, committed, copier

    async def _lead(
        self, state: PartitionState, position: Position, committed: CommittedState, settler: Settler
    ) -> None:
        checkpointer, inputs = self._checkpointer, self._inputs
        while not self._stopping:
            await inputs.add_new(self._worker.topics.votes)
            await self._wait_for_work(has_own_work=state.untidy or settler.is_urgent)
            async with committed.changing():
                await self._refuse_sql_ahead(committed, state)
                start, intake = time.monotonic(), self._intake(state, position)
                await self._take_in(intake, start)  # 3. In memory only.
                committed.has_backlog = any(each.reader.behind for each in inputs)
                settler.step(inputs.forwarded.reader)
                is_due = checkpointer.offsets_are_due(are_awaited=settler.is_urgent, is_last=self._stopping)
                if is_due or state.untidy or any(each.has_moved for each in inputs):
                    await checkpointer.commit(intake, with_offsets=is_due)  # 4. One transaction.
                state.shrink()
                self._report_size(state)
                self._status.unpublished_since = None
                if committed.has_unsent:
                    self._status.unstored_since = self._status.unstored_since or start
            # 5. The copier takes its turn. What a crash keeps from SQL, the next owner finds by SQL's mark.
            await asyncio.sleep(start + CHECKPOINT_SECONDS_MIN - time.monotonic())

    def _intake(self, state: PartitionState, position: Position) -> Intake:
        worker = self._worker
        return Intake(self._topics, worker.layout, self._partition, state, position, worker.store_jobs)

    async def _wait_for_work(self, *, has_own_work: bool) -> None:
        """Wait for a fetch, which returns within seconds even if it is empty."""
        woken = asyncio.create_task(self._wake.wait())
        try:
            # A quota's delay is waited out here. Inside a transaction, it could time the transaction out.
            if (throttle := self._producer.throttled_until - time.monotonic()) > 0:
                await asyncio.wait([woken], timeout=throttle)
            waits = [woken, *(each.reader.fetching() for each in self._inputs.due)]
            timeout = TIDY_SECONDS if has_own_work else None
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
            if not backlog or left <= 0 or intake.pending_bytes > self._checkpointer.pace.budget:
                return
            if not any(fetch.done() for fetch in backlog):
                await asyncio.wait(backlog, timeout=left, return_when=asyncio.FIRST_COMPLETED)

    async def _take_step(self, source: Input, intake: Intake) -> None:
        """Take in a few milliseconds' worth of records, once it is this partition's turn."""
        await self._worker.store_jobs.wait()
        count, size = self._checkpointer.pace.step
        if source is self._inputs.forwarded:
            await intake.take_forwarded(await source.read(count // _PARCEL_RECORDS, size // 4))
            return
        try:
            await intake.take_votes(source.reader.partition, source.place, await source.read(count, size))
        except BatchTooLarge as error:
            intake.reject_batch(source.reader.partition, error)

    async def _refuse_sql_ahead(self, committed: CommittedState, state: PartitionState) -> None:
        """SQL is usually ahead because a later owner has written to it. Then the probe finds us fenced."""
        if committed.sql_checkpoint > state.head.checkpoint:
            await self._checkpointer.probe()
            raise Failure(
                f"the database is at checkpoint {committed.sql_checkpoint} of partition {self._partition}, "
                "which the changelog has lost. Give the worker an empty database to go on from Kafka"
            )

    def _report_size(self, state: PartitionState) -> None:
        status, head, cache = self._status, state.head, state.cache
        status.comments, status.voter_records = head.comments, head.voter_records
        status.state_bytes, status.store_bytes = cache.nbytes, self._replica.store.nbytes
        status.bans_unfinished = state.roster_walk.unfinished_bans
        status.erasures_unfinished = state.roster_walk.unfinished - status.bans_unfinished
        self._worker.status.loads, cache.loads = self._worker.status.loads + cache.loads, 0

"""A partition that the group has given this worker: a standby, or active under one lease after another."""

import asyncio
import gc
import logging

from betarank.disk.local_store import LocalStore
from betarank.kafka.errors import Transient
from betarank.kafka.reader import OutOfRange, Reader
from betarank.state.checksums import Damaged
from betarank.stream.lease import Lease
from betarank.stream.replica import Replica, Stale
from betarank.stream.shared import Worker
from betarank.stream.status import PartitionStatus

log = logging.getLogger(__name__)

# Any other error is a bug or a `Failure`, and ends the worker. After `OutOfRange`, the next lease finds out
# what was lost.
_START_AGAIN = (Transient, OutOfRange, Stale)


class Partition:
    def __init__(self, worker: Worker, number: int, heartbeat_seconds: float) -> None:
        self._worker, self._number, self._heartbeat = worker, number, heartbeat_seconds
        self.status = PartitionStatus()
        self.lease: Lease | None = None
        self._may_lead, self._active, self._held = asyncio.Event(), False, True
        self._task: asyncio.Task[None] | None = None

    def assign(self, *, active: bool, held: bool) -> None:
        self._active, self._held = active, held
        (self._may_lead.set if active else self._may_lead.clear)()
        if self.lease and self.status.role == "active":
            if not active:
                self.lease.stop()
            return
        self.status.role = self._waiting_role
        if self._task and not active and (self.lease or not held):
            self._task.cancel()

    def begin_rebalance(self) -> None:
        """The group is rebalancing, so start no lease. One that is running goes on until it is fenced."""
        self._may_lead.clear()

    async def run(self) -> None:
        """Returns once the partition is no longer held."""
        while self._held:
            self._task = asyncio.create_task(self._live())
            try:
                await asyncio.wait([self._task])
            finally:
                self._task.cancel()
                # Once another partition has stopped the worker, asyncio needn't log why this one would.
                self._task.add_done_callback(lambda task: task.cancelled() or task.exception())
            if not self._task.cancelled():
                self._task.result()
            self._task = None
            gc.collect()  # The error that ended a lease keeps its state alive, in a reference cycle.

    @property
    def _waiting_role(self) -> str:
        return "recovering" if self._active else "standby"

    async def _live(self) -> None:
        try:
            with self._worker.table.partition(self._number) as store:
                await self._follow_then_lead(store)
            return
        except* _START_AGAIN as errors:  # 6. The state and the producer are gone.
            is_fault = self._may_lead.is_set()  # While the group rebalances, the next owner fences us.
            self._worker.status.restarts += is_fault
            level = logging.WARNING if is_fault else logging.DEBUG
            log.log(level, "partition %d starts again after %s", self._number, first_error(errors))
        if self._held:
            await asyncio.sleep(
                2 * self._heartbeat
            )  # If the group has moved on without us, we learn it meanwhile.

    async def _follow_then_lead(self, store: LocalStore) -> None:
        worker, status = self._worker, self.status
        reader = Reader(worker.cluster, worker.topics.changelog, self._number)
        try:
            replica = Replica(reader, store, worker.tombstone_seconds, status)
            await replica.follow(until=self._may_lead)
            self.lease = Lease(worker, self._number, status, replica)
            await self.lease.run()
        except* Damaged as errors:
            log.warning("%s is filled anew from %s, as %s", store.path, reader.name, first_error(errors))
            store.clear()
        finally:
            reader.close()
            self.lease = None
            vars(status).update(vars(PartitionStatus(self._waiting_role)))


def first_error(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error

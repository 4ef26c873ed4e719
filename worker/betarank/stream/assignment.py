"""The partitions that this worker holds."""

import asyncio
import logging
import time
from typing import NoReturn

from betarank.kafka.cluster import GREETING_SECONDS
from betarank.kafka.errors import Transient
from betarank.kafka.group import Session
from betarank.stream.app import HEARTBEATS_A_SESSION, SESSIONS_A_REBALANCE
from betarank.stream.partition import Partition
from betarank.stream.shared import Worker

log = logging.getLogger(__name__)

# Seconds for the last checkpoints and SQL writes. Nothing is lost past them.
DRAIN_SECONDS = 15


class Assignment:
    def __init__(self, worker: Worker, tasks: asyncio.TaskGroup) -> None:
        self._worker, self._tasks, self._draining = worker, tasks, False
        self._partitions: dict[int, Partition] = {}
        self._active: set[int] = set()
        self._held: set[int] = set()
        self._rebalancing, self._settings = True, worker.cluster.settings
        self._heartbeat_seconds = self._settings.session_timeout / HEARTBEATS_A_SESSION
        self.session = Session()

    def assign(self, active: set[int], held: set[int]) -> None:
        if self._draining:
            return
        log.info("assigned partitions %s, and %s as a standby", sorted(active), sorted(held - active))
        self._active, self._held, self._rebalancing = active, held, False
        for number in held - self._partitions.keys():
            self._partitions[number] = Partition(self._worker, number, self._heartbeat_seconds)
            self._worker.status.partitions[number] = self._partitions[number].status
            self._tasks.create_task(self._hold(number))
        self._give_roles()
        self._worker.status.assigned = True

    def begin_rebalance(self) -> None:
        self._rebalancing = True
        self._start_no_lease()

    def wake(self) -> None:
        """Have the leases look at the topics."""
        for partition in self._partitions.values():
            if partition.lease:
                partition.lease.wake()

    async def drain(self) -> None:
        self._draining, self._worker.status.assigned = True, False
        self._active, self._held = set(), set()
        self._give_roles()
        deadline = time.monotonic() + DRAIN_SECONDS
        try:
            await self._worker.cluster.describe([], GREETING_SECONDS)
        except Transient:
            return  # With Kafka down, no checkpoint can end.
        while self._partitions and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    async def watch_session(self) -> NoReturn:
        """Start no lease while the group may have given our partitions to others, as it would fence them.

        A partition that is fenced waits two heartbeats, so this looks once before its next lease.
        """
        status = self._worker.status
        while True:
            await asyncio.sleep(self._heartbeat_seconds)
            # No heartbeats are sent while the group waits for its members to join.
            sessions = 1 + SESSIONS_A_REBALANCE if self._rebalancing else 1
            silent = time.monotonic() - self.session.confirmed_at
            if silent > sessions * self._settings.session_timeout:
                if status.group_failing_since is None:
                    status.group_failing_since = self.session.confirmed_at
                    log.warning(
                        "out of the consumer group for %.0f s: no partition starts until it is back. If "
                        "Kafka is up, check that its topic __consumer_offsets exists and is in sync",
                        silent,
                    )
                self._start_no_lease()
            elif status.group_failing_since not in (None, self.session.confirmed_at):
                status.group_failing_since = None
                log.info("back in the consumer group")
                if not self._rebalancing:
                    self._give_roles()

    def _give_roles(self) -> None:
        for number, partition in self._partitions.items():
            partition.assign(active=number in self._active, held=number in self._held)

    def _start_no_lease(self) -> None:
        for partition in self._partitions.values():
            partition.begin_rebalance()

    async def _hold(self, number: int) -> None:
        try:
            await self._partitions[number].run()
        finally:
            del self._partitions[number], self._worker.status.partitions[number]

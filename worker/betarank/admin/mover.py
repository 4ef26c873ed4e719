"""A *move* writes the state while the workers are stopped. It is what a resize and a restore share.

1. Claim each partition: fence its owner, and set `moving` in its head. Workers refuse such a head.
2. Move the threads and the erased and banned voters, in many transactions.
3. Forward again the parcels that were in flight (cut.py), now to their new partitions.
4. Write all heads without `moving`, in one transaction.

A crash before the last step leaves `moving` set, and running the same command again finishes the move.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import closing, nullcontext, suppress

import msgspec

from betarank.admin.kafka_access import StallDetector
from betarank.errors import Failure
from betarank.events.decode import decode
from betarank.kafka.cluster import REQUEST_SECONDS, Cluster
from betarank.kafka.errors import Transient
from betarank.kafka.members import group_members
from betarank.kafka.offsets import ends_of
from betarank.kafka.producer import Message, Producer, Writes
from betarank.kafka.reader import Reader
from betarank.kafka.topics import Topics
from betarank.state.head import Head
from betarank.state.moving import Step
from betarank.state.record_keys import HEAD, PROBE
from betarank.stream import parcels
from betarank.stream.layout import last_head
from betarank.stream.memory import Memory
from betarank.stream.pace import Pace
from betarank.stream.position import Place, Position

log = logging.getLogger(__name__)

_AsMoving = Callable[[int, Head | None], Awaitable[Head]]
"""Given a partition and its last head, returns the head to write, with `moving` set, or raises to refuse."""

# Seconds to wait for the group to be empty. A killed worker stays in it until its session times out.
LEAVE_SECONDS = 10


async def refuse_running_workers(cluster: Cluster) -> None:
    prefix, deadline, has_told = cluster.settings.prefix, time.monotonic() + LEAVE_SECONDS, False
    while True:
        is_last_try = time.monotonic() > deadline
        with nullcontext() if is_last_try else suppress(Transient):  # A new cluster has no coordinator yet.
            if not (members := await group_members(cluster, prefix)):
                return
            if is_last_try:
                raise Failure(
                    f"stop the workers first: the group {prefix!r} has {len(members)}. The state is as it "
                    "was. Producers and `betarank serve` can go on"
                )
            if not has_told:
                log.info("waiting up to %d s for the workers to leave their group", LEAVE_SECONDS)
            has_told = True
        await asyncio.sleep(0.2)


class Mover:
    def __init__(self, cluster: Cluster, topics: Topics, memory: Memory) -> None:
        self._cluster, self._topics, self._prefix = cluster, topics, cluster.settings.prefix
        self._producer, self._pace = Producer(cluster, f"{self._prefix}-move"), Pace(memory, 0)

    def budget(self) -> int:
        """Bytes that the next transaction may write."""
        return self._pace.budget

    async def claim(self, count: int, as_moving: _AsMoving) -> list[Head]:
        """Step 1. Returns the heads of the first `count` partitions, as they were written."""
        await self._producer.start()  # First, as it fences an earlier run of the same command.
        heads = []
        for partition in range(max(count, len(self._topics.forwarded.leaders))):
            owner = Producer(self._cluster, f"{self._prefix}-{partition}")
            try:
                await owner.start()
                if partition < count:
                    heads.append(await self._claim(owner, partition, as_moving))
            finally:
                await owner.close()
        return heads

    async def write_steps(self, steps: Iterable[Step]) -> None:
        for step in steps:
            changelog = self._topics.changelog.name
            await self.commit(
                {(changelog, number): [(*each, ()) for each in own] for number, own in step.items()}
            )

    async def commit(self, writes: Writes) -> dict[tuple[str, int], int]:
        await asyncio.sleep(self._producer.throttled_until - time.monotonic())
        start = time.monotonic()
        landed = await _commit(self._producer, writes)
        self._pace.adjust(max(time.monotonic(), self._producer.throttled_until) - start, wanted_more=True)
        return landed

    async def finish(
        self, heads: list[Head], position: Position, in_flight: AsyncIterator[tuple[bytes, int]]
    ) -> None:
        """Steps 3 and 4. `position` covers all of the votes topic, and each head gets its own share of it."""
        topics = self._topics
        ends = await ends_of(self._cluster, topics.forwarded)  # Earlier parcels are applied or in flight.
        await self._forward(in_flight, position)
        new_ends = await ends_of(self._cluster, topics.forwarded)
        position.ids = position.ids | {"changelog": topics.changelog.id, "forwarded": topics.forwarded.id}
        position.timestamp = time.time_ns() // 10**6
        for partition, head in enumerate(heads):
            votes = {
                number: place for number, place in position.votes.items() if number % len(heads) == partition
            }
            own = msgspec.structs.replace(position, votes=votes, forwarded=Place(ends[partition]))
            own.in_flight_end = new_ends[partition]
            own.save(head)
        name = topics.changelog.name
        landed = await self.commit(
            {(name, number): [(HEAD, head.dump(), ())] for number, head in enumerate(heads)}
        )
        # Wait until the new heads can be read, or a worker that starts at once might still see `moving`.
        for (_, partition), offset in landed.items():
            await self._wait_until_shown(partition, offset)

    async def aclose(self) -> None:
        await self._producer.close()

    async def _claim(self, owner: Producer, partition: int, as_moving: _AsMoving) -> Head:
        """Write a probe before reading the head. Once the probe can be read, so can all earlier commits."""
        place = self._topics.changelog.name, partition
        await self._wait_until_shown(partition, (await _commit(owner, {place: [(PROBE, None, ())]}))[place])
        head = await as_moving(partition, await last_head(self._cluster, self._topics.changelog, partition))
        await _commit(owner, {place: [(HEAD, head.dump(), ())]})
        return head

    async def _wait_until_shown(self, partition: int, offset: int) -> None:
        with closing(Reader(self._cluster, self._topics.changelog, partition, REQUEST_SECONDS)) as reader:
            reader.seek(offset)
            stall = StallDetector(reader)
            while reader.position == offset:
                await reader.read()
                stall.check()

    async def _forward(self, in_flight: AsyncIterator[tuple[bytes, int]], position: Position) -> None:
        """Step 3. The parcels' checkpoint lies between the old and the new.

        So if this run is interrupted, the next doesn't take them for parcels in flight and send them twice.
        """
        key, size = self._topics.changelog.id.encode(), 0
        writes: dict[tuple[str, int], list[Message]] = defaultdict(list)
        async for value, timestamp in in_flight:
            parcel = parcels.unpack(value, timestamp)._replace(checkpoint=position.moved - 1)
            for target, rows in parcels.route(decode(parcel.records.value)[0], position.partitions).items():
                for packed in parcels.pack(parcel, rows):
                    writes[self._topics.forwarded.name, target].append((key, packed, ()))
                    size += len(packed)
            if size > self.budget():
                await self.commit(writes)
                writes, size = defaultdict(list), 0
        if writes:
            await self.commit(writes)


async def _commit(producer: Producer, writes: Writes) -> dict[tuple[str, int], int]:
    await producer.begin()
    landed = await producer.write(writes)
    await producer.commit("", {})
    return landed

"""Finding out that no event up to some time is still on its way to a partition.

Such a time is settled: stream processors call it an event-time watermark. An erasure or a ban waits until its
own time is settled, and so does the freeing of records that a late one could need.

Each owner says how far it has come in the metadata of the consumer group's offset. It commits that in the
same transaction as the records that it forwards.
"""

import asyncio
import logging
import time
from typing import NamedTuple

from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.offsets import Committed, Offsets
from betarank.kafka.reader import Reader
from betarank.kafka.topics import Topics, same_topic
from betarank.state.partition import PartitionState
from betarank.stream.layout import Layout
from betarank.stream.status import PartitionStatus

log = logging.getLogger(__name__)

# Seconds for which a record may be on its way from its producer to Kafka, and still keep its place.
GRACE_SECONDS = 1.0
# Seconds between two looks at the partitions' progress, at least.
LOOK_SECONDS = 0.2
# Seconds between commits of the group's offsets while no erasure waits for them.
OFFSETS_SECONDS = 5


class Progress(NamedTuple):
    time: int
    """All partitions have applied or forwarded their events up to this event time."""
    forwarded_ends: list[int]
    """What they forwarded lies below these offsets of the forwarded topic."""


class _Look(NamedTuple):
    began: float
    committed: list[Committed]
    forwarded_ends: list[int]
    vote_ends: list[int]


def progress_note(votes: Topic, layout: Layout, clock: int) -> str:
    """The metadata of a committed offset. One that a tool set, or from before a restore, lacks it."""
    return f"{votes.id}/{layout.moved} {clock}"


class ProgressWatcher:
    """Asks Kafka how far all partitions have come. A worker's partitions share one, and so its requests."""

    def __init__(self, cluster: Cluster, topics: Topics, layout: Layout) -> None:
        self._cluster, self._topics, self._layout = cluster, topics, layout
        self._offsets, self._waiting = Offsets(cluster, cluster.settings.prefix), 0
        self._looking, self._last = asyncio.Lock(), _Look(0.0, [], [], [])

    async def advance(self, since: int, goal: int, *, urgent: bool) -> Progress:
        """Wait until all partitions have passed the event time `since`. It gives at most `goal`."""
        self._waiting += 1
        try:
            return await self._advance(since, goal, urgent)
        finally:
            self._waiting -= 1
            if not self._waiting:
                self._offsets.close()

    async def _advance(self, since: int, goal: int, urgent: bool) -> Progress:
        await asyncio.sleep(GRACE_SECONDS)
        if not urgent:  # All partitions wake together, and so share a look.
            await asyncio.sleep(-time.monotonic() % OFFSETS_SECONDS)
        look = await self._look()
        ends, start = look.vote_ends, look.began
        while True:
            reached = min(self._reached(*each, goal) for each in zip(look.committed, ends, strict=False))
            if reached > since:
                return Progress(reached, look.forwarded_ends)
            await asyncio.sleep(
                min((time.monotonic() - start) / 4, OFFSETS_SECONDS) if urgent else OFFSETS_SECONDS
            )
            look = await self._look()

    def _reached(self, committed: Committed, end: int, goal: int) -> int:
        """The event time up to which one partition of the votes topic has been read and forwarded.

        All its events up to `goal` lie below the offset `end`.
        """
        _, _, clock = committed.metadata.partition(" ")
        if not clock.isdigit() or committed.metadata != progress_note(
            self._topics.votes, self._layout, int(clock)
        ):
            return 0
        return goal if committed.offset >= end else min(goal, int(clock) - 1)

    async def _look(self) -> _Look:
        """The offsets as of some moment after this call."""
        offsets, topics, asked = self._offsets, self._topics, time.monotonic()
        async with self._looking:
            while self._last.began < asked:
                await asyncio.sleep(self._last.began + LOOK_SECONDS - time.monotonic())
                try:
                    began = time.monotonic()
                    # Partitions may have been added to the votes topic since the last look.
                    found = await self._cluster.describe([topics.votes.name, topics.forwarded.name])
                    votes, forwarded = same_topic(topics.votes, found), same_topic(topics.forwarded, found)
                    self._last = _Look(
                        began,
                        await offsets.committed(votes),
                        await offsets.ends(
                            forwarded
                        ),  # Asked later, so it covers what those commits forwarded.
                        await offsets.ends(votes),
                    )
                except Transient as error:  # The partitions complain of an outage.
                    log.debug("cannot see the partitions' progress: %s", error)
                    offsets.close()
                    await asyncio.sleep(1)
        return self._last


class Settler:
    """Moves one partition's settled time on, for as long as anything waits for that."""

    def __init__(self, watcher: ProgressWatcher, state: PartitionState, status: PartitionStatus) -> None:
        self._watcher, self._state, self._status = watcher, state, status
        self._advancing: asyncio.Task[Progress] | None = None
        self._awaited = 0
        """The event time of the erasure or ban whose wait is being timed."""
        self.is_urgent = False
        """Whether an erasure or a ban is waiting. Otherwise only the freeing of records is."""

    def step(self, forwarded: Reader) -> None:
        """Call it only when every record that `forwarded` has read has been applied."""
        state, status = self._state, self._status
        if self._advancing and self._advancing.done():
            progress = self._advancing.result()
            if forwarded.position >= progress.forwarded_ends[forwarded.partition]:
                state.settle(progress.time)
                self._advancing = None
        settled, goal = state.head.settled, state.head.last_to_settle
        urgent = state.roster_walk.last_time > settled
        if self._awaited <= settled:
            self._awaited = state.roster_walk.last_time
            self.is_urgent, status.erasure_waiting_since = urgent, time.monotonic() if urgent else None
            if urgent:
                self.close()  # Start again, as a wait that is not urgent looks only every few seconds.
        if goal > settled and not self._advancing:
            self._advancing = asyncio.create_task(self._watcher.advance(settled, goal, urgent=urgent))

    def close(self) -> None:
        if self._advancing and not self._advancing.cancel():
            self._advancing.exception()  # Nobody is left to care, so asyncio needn't log it.
        self._advancing = None

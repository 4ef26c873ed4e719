"""Finding out that no event up to some time is still on its way to a partition.

An erasure or a ban waits for that, and so does the freeing of what a late one could need. Each owner tells
how far it has come with the group's offset, which it commits in the same transaction as what it forwards.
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


class Horizon(NamedTuple):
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
    """The metadata of a committed offset. One that some tool set, or from before a restore, tells nothing."""
    return f"{votes.id}/{layout.moved} {clock}"


class Lookout:
    """A worker's partitions share one, so that they share its requests."""

    def __init__(self, cluster: Cluster, topics: Topics, layout: Layout) -> None:
        self._cluster, self._topics, self._layout = cluster, topics, layout
        self._offsets, self._waiting = Offsets(cluster, cluster.settings.prefix), 0
        self._looking, self._last = asyncio.Lock(), _Look(0.0, [], [], [])

    async def advance(self, since: int, goal: int, *, urgent: bool) -> Horizon:
        """Wait for a horizon later than `since`, and no later than `goal`, an event time that has passed."""
        self._waiting += 1
        try:
            return await self._advance(since, goal, urgent)
        finally:
            self._waiting -= 1
            if not self._waiting:
                self._offsets.close()

    async def _advance(self, since: int, goal: int, urgent: bool) -> Horizon:
        await asyncio.sleep(GRACE_SECONDS)
        if not urgent:  # All partitions wake together, and so share a look.
            await asyncio.sleep(-time.monotonic() % OFFSETS_SECONDS)
        look = await self._look()
        ends, start = look.vote_ends, look.began
        while True:
            reached = min(self._reached(*each, goal) for each in zip(look.committed, ends, strict=False))
            if reached > since:
                return Horizon(reached, look.forwarded_ends)
            await asyncio.sleep(
                min((time.monotonic() - start) / 4, OFFSETS_SECONDS) if urgent else OFFSETS_SECONDS
            )
            look = await self._look()

    def _reached(self, committed: Committed, end: int, goal: int) -> int:
        """The time up to which a partition has nothing left. All up to `goal` was written below `end`."""
        _, _, clock = committed.metadata.partition(" ")
        if not clock.isdigit() or committed.metadata != progress_note(
            self._topics.votes, self._layout, int(clock)
        ):
            return 0
        return goal if committed.offset >= end else min(goal, int(clock) - 1)

    async def _look(self) -> _Look:
        """One that began after this call."""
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
                        await offsets.ends(forwarded),  # After the offsets that vouch for it.
                        await offsets.ends(votes),
                    )
                except Transient as error:  # The partitions complain of an outage.
                    log.debug("cannot see the partitions' progress: %s", error)
                    offsets.close()
                    await asyncio.sleep(1)
        return self._last


class Settler:
    """Moves one partition's settled time on, for as long as anything waits for that."""

    def __init__(self, lookout: Lookout, state: PartitionState, status: PartitionStatus) -> None:
        self._lookout, self._state, self._status = lookout, state, status
        self._advancing: asyncio.Task[Horizon] | None = None
        self._awaited = 0
        """The time of the erasure whose wait the status shows."""

    def step(self, forwarded: Reader) -> None:
        """Call it when all that `forwarded` has read is applied."""
        state, status = self._state, self._status
        if self._advancing and self._advancing.done():
            horizon = self._advancing.result()
            if forwarded.position >= horizon.forwarded_ends[forwarded.partition]:
                state.settle(horizon.time)
                self._advancing = None
        settled, goal = state.head.settled, state.head.last_to_settle
        urgent = state.roster_walk.last_time > settled
        if self._awaited <= settled:
            self._awaited = state.roster_walk.last_time
            status.erasure_waiting_since = time.monotonic() if urgent else None
            if urgent:
                self.close()  # It may be waiting at leisure.
        if goal > settled and not self._advancing:
            self._advancing = asyncio.create_task(self._lookout.advance(settled, goal, urgent=urgent))

    def close(self) -> None:
        if self._advancing and not self._advancing.cancel():
            self._advancing.exception()  # Nobody is left to care, so asyncio needn't log it.
        self._advancing = None

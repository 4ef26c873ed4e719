"""Where each record goes: into this partition's threads, to another partition or to the rejected topic."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from betarank.columns.arrays import Ints
from betarank.errors import Failure
from betarank.events.batch import Batch, Kind
from betarank.events.decode import decode
from betarank.events.partitioner import partitions_of
from betarank.events.rejects import Reason, Reject
from betarank.kafka.producer import Message
from betarank.kafka.records import BatchTooLarge, Records
from betarank.kafka.topics import RESTORE, Topics
from betarank.state.clock import event_times
from betarank.state.partition import PartitionState
from betarank.stream import parcels
from betarank.stream.layout import Layout
from betarank.stream.position import Place, Position
from betarank.stream.rejected import Rejected, rejected_batch
from betarank.stream.store_jobs import StoreJobs


@dataclass
class Intake:
    """What has been taken in since the last checkpoint."""

    topics: Topics
    layout: Layout
    partition: int
    state: PartitionState
    position: Position
    store_jobs: StoreJobs
    writes: dict[tuple[str, int], list[Message]] = field(default_factory=lambda: defaultdict(list))
    rejected: list[Iterable[Message]] = field(default_factory=list)
    write_bytes: int = 0
    votes: int = 0
    forwards: int = 0
    rejects: Counter[str] = field(default_factory=Counter)
    first_rejects: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each reason, a partition and an offset of the votes topic."""

    @property
    def pending_bytes(self) -> int:
        return self.write_bytes + self.state.pending_bytes

    async def take_votes(self, origin: int, place: Place, records: Records) -> None:
        """Take in records of the partition `origin` of the votes topic, and advance its place's clock."""
        if not len(records.offset):
            return
        batch, rejects = decode(records.value)
        now = time.time_ns() // 10**6
        times, place.clock = event_times(records.timestamp, batch.kind, place.clock, now)
        if place.applied:
            _skip_applied(place, records, batch)
        self._forward(parcels.Parcel(origin, self.state.head.checkpoint, records, times), batch)
        await self._apply(origin, records, batch, rejects, times)

    async def take_forwarded(self, forwarded: Records) -> None:
        known = [each.encode() for each in (self.topics.changelog.id, *self.position.earlier_changelogs)]
        for (key, value), timestamp in zip(forwarded.pairs(), forwarded.timestamp.tolist(), strict=True):
            if key not in known:
                raise Failure(
                    f"{self.topics.forwarded.name} holds votes from before {self.topics.changelog.name} was "
                    f"deleted, and they would count twice: {RESTORE}"
                )
            origin, _, records, times = parcels.unpack(value or b"", timestamp)
            await self._apply(origin, records, *decode(records.value), times)

    def reject_batch(self, origin: int, error: BatchTooLarge) -> None:
        self.rejected.append([rejected_batch(origin, error)])
        self.write_bytes += len(error.batch)
        self.rejects[Reason.BATCH_TOO_LARGE] += 1
        self.first_rejects.setdefault(Reason.BATCH_TOO_LARGE, (origin, error.first))

    async def _apply(
        self, origin: int, records: Records, batch: Batch, rejects: list[Reject], times: Ints
    ) -> None:
        if (threads := self.state.find(batch)) is not None:
            too_late = self.state.apply(batch, times, threads)
        else:  # It may wait for the disk.
            too_late = await self.store_jobs.run(len(times), self.state.apply, batch, times)
        self.votes += int(np.count_nonzero(batch.kind == Kind.VOTE)) - len(too_late)
        if rejects or too_late:
            self._reject(Rejected(origin, records, sorted(rejects + too_late)))

    def _forward(self, parcel: parcels.Parcel, batch: Batch) -> None:
        key = self.topics.changelog.id.encode()
        for target, rows in parcels.route(batch, self.layout.partitions, self.partition).items():
            for value in parcels.pack(parcel, rows):
                self.writes[self.topics.forwarded.name, target].append((key, value, []))
                self.write_bytes += len(value)
            self.forwards += len(rows)
            batch.kind[rows[batch.about_threads[rows]]] = (
                Kind.SKIP
            )  # An event about a voter applies here too.

    def _reject(self, rejected: Rejected) -> None:
        self.rejected.append(rejected)
        self.write_bytes += rejected.nbytes
        self.rejects.update(rejected.reasons)
        for reason in set(rejected.reasons) - self.first_rejects.keys():
            self.first_rejects[reason] = (
                rejected.origin,
                int(rejected.offsets[rejected.reasons.index(reason)]),
            )


def _skip_applied(place: Place, records: Records, batch: Batch) -> None:
    """Skip the events that a restored state has counted already. Those about voters are harmless twice."""
    for applied in place.applied:
        ends = np.zeros(applied.partitions, np.int64)
        ends[list(applied.ends)] = list(applied.ends.values())
        is_applied = records.offset < ends[partitions_of(batch.thread, applied.partitions)]
        batch.kind[is_applied & batch.about_threads] = Kind.SKIP
    place.applied = [each for each in place.applied if max(each.ends.values()) > records.offset[-1] + 1]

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
from betarank.events.partition import partitions_of
from betarank.events.rejects import Reason, Reject
from betarank.kafka.producer import Message
from betarank.kafka.records import BatchTooLarge, Records
from betarank.kafka.topics import NEW_PREFIX, Topics
from betarank.state.clock import event_times
from betarank.state.partition import PartitionState
from betarank.stream import parcels
from betarank.stream.position import Position
from betarank.stream.rejected import Rejected, rejected_batch
from betarank.stream.solo import Solo


@dataclass
class Intake:
    """What has been taken in since the last checkpoint. It moves the clock of `position`."""

    topics: Topics
    partition: int
    state: PartitionState
    position: Position
    solo: Solo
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

    async def take_votes(self, records: Records) -> None:
        if not len(records.offset):
            return
        batch, rejects = decode(records.value)
        now = time.time_ns() // 10**6
        times, self.position.clock = event_times(records.timestamp, batch.kind, self.position.clock, now)
        self._forward(records, batch, times)
        await self._apply(self.partition, records, batch, rejects, times)

    async def take_forwarded(self, forwarded: Records) -> None:
        known = [each.encode() for each in (self.topics.changelog.id, *self.position.earlier_changelogs)]
        for (key, value), timestamp in zip(forwarded.pairs(), forwarded.timestamp.tolist(), strict=True):
            if key not in known:
                raise Failure(
                    f"{self.topics.forwarded.name} holds votes from before {self.topics.changelog.name} was "
                    f"deleted, and they would count twice: {NEW_PREFIX}"
                )
            origin, records, times = parcels.unpack(value or b"", timestamp)
            await self._apply(origin, records, *decode(records.value), times)

    def reject_batch(self, error: BatchTooLarge) -> None:
        self.rejected.append([rejected_batch(self.partition, error)])
        self.write_bytes += len(error.batch)
        self.rejects[Reason.BATCH_TOO_LARGE] += 1
        self.first_rejects.setdefault(Reason.BATCH_TOO_LARGE, (self.partition, error.first))

    async def _apply(
        self, origin: int, records: Records, batch: Batch, rejects: list[Reject], times: Ints
    ) -> None:
        if (threads := self.state.find(batch)) is not None:
            too_late = self.state.apply(batch, times, threads)
        else:  # It may wait for the disk.
            too_late = await self.solo.run(len(times), self.state.apply, batch, times)
        self.votes += int(np.count_nonzero(batch.kind == Kind.VOTE)) - len(too_late)
        if rejects or too_late:
            self._reject(Rejected(origin, records, sorted(rejects + too_late)))

    def _forward(self, records: Records, batch: Batch, times: Ints) -> None:
        """An erasure applies here and everywhere else; any other event only on its thread's partition."""
        homes, erasure = partitions_of(batch.thread, self.topics.partitions), batch.kind == Kind.ERASE
        away = (homes != self.partition) & (batch.kind < Kind.ERASE)
        if not (away | erasure).any():
            return
        targets = range(self.topics.partitions) if erasure.any() else np.unique(homes[away]).tolist()
        key = self.topics.changelog.id.encode()
        for target in targets:
            if target != self.partition:
                rows = np.flatnonzero(erasure | (away & (homes == target)))
                for parcel in parcels.pack(self.partition, records.take(rows), times[rows]):
                    self.writes[self.topics.forwarded.name, target].append((key, parcel, []))
                    self.write_bytes += len(parcel)
                self.forwards += len(rows)
        batch.kind[away] = Kind.SKIP

    def _reject(self, rejected: Rejected) -> None:
        self.rejected.append(rejected)
        self.write_bytes += rejected.nbytes
        self.rejects.update(rejected.reasons)
        for reason in set(rejected.reasons) - self.first_rejects.keys():
            self.first_rejects[reason] = (
                rejected.origin,
                int(rejected.offsets[rejected.reasons.index(reason)]),
            )

"""A *cut*, as in distributed snapshots: one checkpoint of each partition, each taken at a different moment.

Partitions forward events to each other in parcels (stream/parcels.py), and two kinds of parcel cross a cut.
One that was sent before its sender's checkpoint, and not applied by its receiver's, is *in flight*: it must
be saved with the state. One that was sent after its sender's checkpoint, but applied by its receiver's, is
*early*: its events must be skipped when the sender reads the votes topic again.
"""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import closing

import msgspec

from betarank.admin.kafka_access import StallDetector
from betarank.errors import Failure
from betarank.kafka.cluster import REQUEST_SECONDS, Cluster, Topic
from betarank.kafka.reader import Reader
from betarank.kafka.records import STEP_BYTES, STEP_RECORDS
from betarank.stream import parcels
from betarank.stream.input import Input
from betarank.stream.position import Applied, Place, Position


class Cut(msgspec.Struct):
    """For each partition, its checkpoint's position in the input topics, and that checkpoint's number."""

    positions: list[Position]
    checkpoints: list[int]

    @staticmethod
    def of(positions: list[Position | None], checkpoints: list[int]) -> "Cut":
        known = [each for each in positions if each]
        layouts = {(each.partitions, each.rankings, each.moved, *each.ids.values()) for each in known}
        if len(layouts) != 1 or not len(known) == len(positions) == known[0].partitions:
            raise Failure(
                "the partitions differ on their count or their topics, as they do for a moment after a "
                "resize or with a new topic: let the workers take up all of them, and try again"
            )
        return Cut(known, checkpoints)

    @property
    def votes(self) -> dict[int, Place]:
        return {number: place for each in self.positions for number, place in each.votes.items()}

    async def in_flight(self, cluster: Cluster, forwarded: Topic) -> AsyncIterator[tuple[bytes, int]]:
        """Each parcel that is in flight, with its timestamp."""
        for partition, position in enumerate(self.positions):
            with closing(Reader(cluster, forwarded, partition, REQUEST_SECONDS)) as reader:
                source = Input(reader, msgspec.structs.replace(position.forwarded))
                await source.resume(position.ids["forwarded"] != forwarded.id)
                async for _, value, timestamp in _parcels(source, reader.end):
                    if self._was_sent(parcels.unpack(value, timestamp)):
                        yield value, timestamp

    async def note_early(self, cluster: Cluster, forwarded: Topic, starts: list[int]) -> None:
        """Record the early parcels in their senders' positions, so that their events are skipped.

        `starts` has the forwarded topic's ends from before the first checkpoint was read. Every parcel before
        them was sent before the cut, so the search begins there.
        """
        ends: dict[int, dict[int, int]] = defaultdict(dict)
        for partition, position in enumerate(self.positions):
            with closing(Reader(cluster, forwarded, partition, REQUEST_SECONDS)) as reader:
                # With --accept-gap, the position may be in an earlier topic or past the end of this one.
                is_same = position.ids["forwarded"] == forwarded.id
                end = min(position.forwarded.offset, (await reader.bounds())[1]) if is_same else 0
                reader.seek(starts[partition])
                async for offset, value, timestamp in _parcels(Input(reader, Place()), end):
                    parcel = parcels.unpack(value, timestamp)
                    if offset < end and not self._was_sent(parcel):
                        ends[parcel.origin][partition] = int(parcel.records.offset[-1]) + 1
        for origin, own in ends.items():
            place = self.positions[origin % len(self.positions)].votes.setdefault(origin, Place())
            place.applied = [*place.applied, Applied(len(self.positions), own)]

    def _was_sent(self, parcel: parcels.Parcel) -> bool:
        """Whether it was sent before its sender's checkpoint. A parcel of release 0.1.0 names none."""
        sender = parcel.origin % len(self.positions)
        if parcel.checkpoint is None:
            return bool(parcel.records.offset[0] < self.positions[sender].votes[parcel.origin].offset)
        return parcel.checkpoint < self.checkpoints[sender]


async def _parcels(source: Input, end: int) -> AsyncIterator[tuple[int, bytes, int]]:
    """The offset, value and timestamp of each record up to `end`, and perhaps of a few more."""
    stall = StallDetector(source.reader)
    while source.reader.position < end:
        records = await source.read(STEP_RECORDS, STEP_BYTES)
        stall.check()
        columns = records.offset.tolist(), records.pairs(), records.timestamp.tolist()
        for offset, (_, value), timestamp in zip(*columns, strict=True):
            yield offset, value or b"", timestamp

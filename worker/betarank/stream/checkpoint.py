"""Committing what a partition has taken in: step 4 of docs/guarantees.md."""

import logging
import math
import time
from collections import Counter
from functools import partial
from itertools import chain

from betarank.events.rejects import Reason
from betarank.kafka.producer import Producer, Writes
from betarank.state.partition import Changes
from betarank.state.record_keys import PROBE
from betarank.stream.inputs import Inputs
from betarank.stream.intake import Intake
from betarank.stream.pace import Pace
from betarank.stream.replica import Replica, Stale
from betarank.stream.settling import LOOK_SECONDS, OFFSETS_SECONDS, progress_note
from betarank.stream.shared import Worker

log = logging.getLogger(__name__)

# Seconds between steps of sweeping and republishing, which leaves most of the time to votes.
TIDY_SECONDS = 0.1

_Offsets = dict[tuple[str, int], tuple[int, str]]


class Checkpointer:
    """Make it once the producer has fenced the last owner, and the replica has caught up."""

    def __init__(self, worker: Worker, producer: Producer, replica: Replica, inputs: Inputs) -> None:
        self._worker, self._producer, self._replica, self._inputs = worker, producer, replica, inputs
        self._topics, self._partition = worker.topics, replica.reader.partition
        self.pace = Pace(worker.memory, worker.cluster.settings.top)
        self._recovered_to: int | None = replica.reader.position
        """The offset of the changelog at which recovery ended, until the first commit."""
        self._group_offsets: dict[int, int] = {}
        """The offsets in the votes topic that the consumer group was last given."""
        self._group_offsets_at, self._tidied_at = -math.inf, 0.0

    def offsets_are_due(self, *, are_awaited: bool, is_last: bool) -> bool:
        """Whether to commit the consumer group's offsets, which costs two more requests.

        Only lag monitors read them, unless they `are_awaited` by an erasure or a ban. Then they are committed
        even if they have not moved, since someone may have reset or deleted the group.
        """
        now, moved = time.monotonic(), self._inputs.offsets != self._group_offsets
        if moved and (is_last or (are_awaited and now - self._group_offsets_at >= LOOK_SECONDS)):
            return True
        # Each partition has its own moment in the period, or they would all queue at the group's coordinator.
        phase = OFFSETS_SECONDS * self._partition / self._worker.layout.partitions
        return (moved or are_awaited) and now - (now + phase) % OFFSETS_SECONDS > self._group_offsets_at

    async def commit(self, intake: Intake, *, with_offsets: bool) -> None:
        start, estimate, pace = time.monotonic(), intake.pending_bytes, self.pace
        changes = await self._take_changes(intake, start)
        writing = time.monotonic()
        offsets = self._offsets(intake) if with_offsets else {}
        # Before this, nothing has happened; after it, all has.
        landed = await self._transact(self._writes(intake, changes), offsets, intake.position.timestamp)
        if with_offsets:
            self._group_offsets, self._group_offsets_at = self._inputs.offsets, start
        pace.adjust(
            max(time.monotonic(), self._producer.throttled_until) - writing,
            wanted_more=estimate > pace.budget // 4 or changes.wants_more or intake.state.untidy,
        )
        # Lost in a crash, or with the disk: the next owner reads these records from the changelog.
        store = partial(self._replica.write_committed, changes.changelog, landed)
        await self._worker.store_jobs.run_routine(len(changes.changelog), store)
        self._count(intake, changes, time.monotonic() - start)

    async def probe(self) -> None:
        """Commit a record that means nothing. It raises unless we own the changelog and have read it all."""
        await self._transact({(self._topics.changelog.name, self._partition): [(PROBE, None, [])]}, {})

    async def _take_changes(self, intake: Intake, now: float) -> Changes:
        """Put the inputs' positions into the head, and then rank and encode what has changed."""
        state, position, pace = intake.state, intake.position, self.pace
        if tidy := now - self._tidied_at >= TIDY_SECONDS:
            self._tidied_at = now
        position.ids = {role: topic.id for role, topic in self._topics._asdict().items()}
        position.timestamp, position.store_bytes = time.time_ns() // 10**6, self._replica.store.nbytes
        for each in self._inputs:
            each.save()
        position.save(state.head)
        if intake.rejects:
            state.head.rejects = dict(intake.rejects + Counter(state.head.rejects))
        take = partial(state.take_changes, pace.share, tidy=tidy, any_size=pace.kafka_keeps_up)
        if state.untidy:
            return await self._worker.store_jobs.run(state.dirty_threads, take)
        return await self._worker.store_jobs.run_routine(state.dirty_threads, take)

    def _writes(self, intake: Intake, changes: Changes) -> Writes:
        topics, partition, writes = self._topics, self._partition, intake.writes
        writes[topics.changelog.name, partition] += [(*record, ()) for record in changes.changelog]
        for target, rankings in self._worker.layout.place_rankings(partition, changes.rankings).items():
            writes[topics.rankings.name, target] += rankings
        if not intake.rejected:
            return writes
        for_rejected = topics.rejected.name, partition % len(topics.rejected.leaders)
        return {**writes, for_rejected: chain(*intake.rejected)}

    def _offsets(self, intake: Intake) -> _Offsets:
        votes, layout = self._topics.votes, self._worker.layout
        return {
            (votes.name, number): (place.offset, progress_note(votes, layout, place.clock))
            for number, place in intake.position.votes.items()
        }

    async def _transact(self, writes: Writes, offsets: _Offsets, timestamp: int | None = None) -> int:
        """Returns the offset of the first record written to the changelog."""
        changelog, recovered_to = self._topics.changelog.name, self._recovered_to
        await self._producer.begin()
        landed = (await self._producer.write(writes, timestamp))[changelog, self._partition]
        # A broker that has just lost leadership can report an old end offset, so recovery may have stopped
        # short. If our first write lands past the offset that we read to, recover again.
        if recovered_to is not None and landed > recovered_to:
            raise Stale(f"{changelog}[{self._partition}] goes on after offset {recovered_to}")
        await self._producer.commit(self._worker.cluster.settings.prefix, offsets)
        self._recovered_to = None
        return landed

    def _count(self, intake: Intake, changes: Changes, seconds: float) -> None:
        total = self._worker.status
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

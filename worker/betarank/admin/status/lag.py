"""What the partitions have yet to read of the votes topic and the forwarded topic."""

import asyncio
import time
from contextlib import closing, suppress
from dataclasses import dataclass

from betarank.admin.status.probes import look_at_each, looking_at
from betarank.admin.status.report import LATE_SECONDS, Backlog, Findings, Partition
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.offsets import Span, spans
from betarank.kafka.reader import Reader
from betarank.kafka.records import BatchTooLarge
from betarank.stream.layout import Layout, last_head
from betarank.stream.position import Place, Position

# Seconds in which a worker that keeps up commits what it was sent: a checkpoint under load, and to spare.
_KEEPING_UP_SECONDS = 2
_BLOCKED = 'behind an open transaction: see "A hanging transaction" in docs/operating.md'
_GAP = "Workers refuse to go on until they are started once with --accept-gap"


@dataclass
class _Input:
    """One partition of the votes topic or the forwarded topic, and how far it has been read."""

    partition: Partition
    """The partition of the state that reads it."""
    role: str
    number: int
    offset: int
    span: Span
    backlog: Backlog
    is_blocked: bool = False
    """Whether an open transaction holds back all that is unread."""

    @property
    def is_late(self) -> bool:
        return (self.backlog.seconds or 0) >= LATE_SECONDS


class Lag:
    def __init__(self, cluster: Cluster, changelog: Topic, problems: Findings) -> None:
        self._cluster, self._changelog, self._problems = cluster, changelog, problems
        self._topics: dict[str, Topic] = {}
        self._inputs: list[_Input] = []

    async def measure(self, positions: dict[int, Position], partitions: list[Partition]) -> None:
        """Fill in the backlogs of the partitions that have a position."""
        await asyncio.gather(*(self._count(role, positions, partitions) for role in ("votes", "forwarded")))
        unread = sorted(
            (each for each in self._inputs if each.backlog.records), key=lambda each: -each.backlog.records
        )
        async with looking_at("how old all the unread records are", self._problems):
            await look_at_each(unread, self._find_age)
        # A producer can give new records old timestamps. So records that look late get a moment to be read.
        if doubted := [each for each in unread if each.is_late and each.partition.owner]:
            await asyncio.sleep(_KEEPING_UP_SECONDS)
            async with looking_at("whether all partitions move", self._problems):
                await look_at_each(doubted, self._look_again)
        for each in self._inputs:
            total = Backlog.total([getattr(each.partition, each.role), each.backlog])
            setattr(each.partition, each.role, total)
            if each.is_late:
                late = f"records have waited in {self._topics[each.role].name} for over {LATE_SECONDS} s"
                self._problems.add(
                    f"{late}, {_BLOCKED}" if each.is_blocked else late, each.partition.partition
                )

    async def _count(self, role: str, positions: dict[int, Position], partitions: list[Partition]) -> None:
        name = f"{self._cluster.settings.prefix}.{role}"
        async with looking_at(name, self._problems):
            if not (topic := (await self._cluster.describe([name])).get(name)):
                self._problems.add(f"{name} does not exist")
                return
            self._topics[role], held = topic, await spans(self._cluster, topic)
            for partition, position in positions.items():
                if position.ids.get(role, topic.id) != topic.id:
                    self._problems.add(f"{name} was deleted and created again. {_GAP}", partition)
                    continue
                layout = Layout(position.partitions, position.rankings)
                for number in layout.inputs(partition, topic) if role == "votes" else [partition]:
                    offset = _offset(position, role, number)
                    self._add(partitions[partition], role, number, offset, held.get(number))

    def _add(self, partition: Partition, role: str, number: int, offset: int, span: Span | None) -> None:
        name, home = self._topics[role].name, partition.partition
        if not span:
            self._problems.add(f"cannot see the lag, as no leader answers for {name}", home)
            return
        if offset < span.first:
            self._problems.add(f"{name} has lost unread records, to retention or deletion. {_GAP}", home)
        elif offset > span.end:
            self._problems.add(f"{name} was cut back, so votes may be lost. {_GAP}", home)
        offset = min(max(offset, span.first), span.end)
        backlog = Backlog(span.end - offset, None if offset < span.end else 0)
        self._inputs.append(_Input(partition, role, number, offset, span, backlog))

    async def _find_age(self, each: _Input) -> None:
        """Set the backlog's age from the timestamp of the first unread record."""
        with closing(Reader(self._cluster, self._topics[each.role], each.number)) as reader:
            reader.position = each.offset
            while reader.position < each.span.stable:
                with suppress(BatchTooLarge):
                    if len(times := (await reader.read(1)).timestamp):
                        each.backlog.seconds = round(max(time.time() - int(times[0]) / 1000, 0), 1)
                        return
            # Records behind an open transaction can't be fetched, but Kafka does search them by timestamp.
            if each.span.stable < each.span.end:
                first_recent = await reader.offset_at(round(1000 * (time.time() - LATE_SECONDS)))
                each.is_blocked = not 0 <= first_recent <= each.span.stable
            each.backlog.seconds = LATE_SECONDS if each.is_blocked else 0

    async def _look_again(self, each: _Input) -> None:
        partition = each.partition.partition
        head = await last_head(self._cluster, self._changelog, partition)
        position = head and Position.of(head, partition)
        if position and _offset(position, each.role, each.number) >= each.span.end:
            each.backlog.seconds = 0


def _offset(position: Position, role: str, number: int) -> int:
    return (position.votes.get(number, Place()) if role == "votes" else position.forwarded).offset

"""Asking for offsets: where a topic's partitions start and end, and what a consumer group has committed."""

import asyncio
from contextlib import closing, suppress
from typing import Any, NamedTuple

from aiokafka.client import CoordinationType
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.commit import OffsetFetchRequest

from betarank.kafka.cluster import GREETING_SECONDS, Cluster, Topic
from betarank.kafka.coordinators import find_coordinator
from betarank.kafka.errors import Transient, kafka_errors, raise_for
from betarank.kafka.requests import (
    EARLIEST,
    LATEST,
    READ_COMMITTED,
    READ_UNCOMMITTED,
    offsets_at,
    offsets_in,
)
from betarank.kafka.topics import same_topic


class Committed(NamedTuple):
    """A consumer group's committed offset in one partition."""

    offset: int
    """Negative if the group has committed none."""
    metadata: str


class Span(NamedTuple):
    """The offsets that one partition holds."""

    first: int
    stable: int
    """The last stable offset: where the first open transaction starts, or else the end."""
    end: int
    """The high watermark."""


async def ends_of(cluster: Cluster, topic: Topic, isolation: int = READ_UNCOMMITTED) -> list[int]:
    """Like `Offsets.ends`, but it first finds out who leads the partitions now, and keeps no connection."""
    with closing(Offsets(cluster, "")) as offsets:
        return await offsets.ends(same_topic(topic, await cluster.describe([topic.name])), isolation)


async def offset_at(
    cluster: Cluster, topic: Topic, partition: int, time: int, isolation: int = READ_UNCOMMITTED
) -> int:
    """The offset of the first record from this time on, in milliseconds, or -1 if there is none."""
    request = offsets_at(topic.name, [partition], time, isolation)
    return offsets_in(await cluster.ask_broker(topic.leader_of(partition), request))[partition]


async def last_stable_offset(cluster: Cluster, topic: Topic, partition: int) -> int:
    """Where the first open transaction starts, or else the end. A fetch from there on would wait."""
    return await offset_at(cluster, topic, partition, LATEST, READ_COMMITTED)


async def spans(cluster: Cluster, topic: Topic) -> dict[int, Span]:
    """Each partition's span, in order. A partition is left out if it has no leader, or none that answers."""
    found: dict[int, Span] = {}

    async def ask(leader: tuple[str, int], time: int, isolation: int) -> dict[int, int]:
        request = offsets_at(topic.name, topic.led_by(leader), time, isolation)
        return offsets_in(await cluster.ask_broker(leader, request, GREETING_SECONDS), partial=True)

    async def add_those_of(leader: tuple[str, int]) -> None:
        with suppress(Transient):
            first = await ask(leader, EARLIEST, READ_UNCOMMITTED)
            stable = await ask(leader, LATEST, READ_COMMITTED)
            end = await ask(leader, LATEST, READ_UNCOMMITTED)
            for number in first.keys() & stable.keys() & end.keys():
                found[number] = Span(first[number], stable[number], end[number])

    await asyncio.gather(*map(add_those_of, set(filter(None, topic.leaders))))
    return dict(sorted(found.items()))


class Offsets:
    """For a caller that asks again and again.

    It keeps its connections and the address of the group's coordinator until `close`. Call that after an
    error too, so that the next request connects again.
    """

    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster, self._group = cluster, group
        self._connections: dict[tuple[str, int], AIOKafkaConnection] = {}
        self._coordinator: tuple[str, int] | None = None

    async def ends(self, topic: Topic, isolation: int = READ_UNCOMMITTED) -> list[int]:
        """Each partition's high watermark, or with `READ_COMMITTED` its last stable offset.

        It asks the leaders that `topic` names.
        """
        leaders, ends = [topic.leader_of(number) for number in range(len(topic.leaders))], dict[int, int]()
        for leader in set(leaders):
            request = offsets_at(topic.name, topic.led_by(leader), LATEST, isolation)
            ends |= offsets_in(await self._ask(leader, request))
        return [ends[number] for number in range(len(leaders))]

    async def committed(self, topic: Topic) -> list[Committed]:
        """The group's offset in each partition. Offsets that an open transaction holds don't show yet."""
        found = await self._fetch_committed([(topic.name, list(range(len(topic.leaders))))])
        return [found[place] for place in sorted(found)]

    async def all_committed(self) -> dict[tuple[str, int], Committed]:
        """The group's offsets by topic and partition, in all topics that the ACLs let us describe."""
        return await self._fetch_committed(None)

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()
        self._connections, self._coordinator = {}, None

    async def _fetch_committed(
        self, partitions: list[tuple[str, list[int]]] | None
    ) -> dict[tuple[str, int], Committed]:
        if not self._coordinator:
            self._coordinator = await find_coordinator(self._cluster, self._group, CoordinationType.GROUP)
        response = await self._ask(self._coordinator, OffsetFetchRequest(self._group, partitions))
        raise_for(response.error_code, self._group)
        committed = {}
        for name, answers in response.topics:
            for number, offset, metadata, code in answers:
                raise_for(code, self._group)
                committed[name, number] = Committed(offset, metadata or "")
        return committed

    async def _ask(self, address: tuple[str, int], request: Any) -> Any:
        if address not in self._connections:
            self._connections[address] = await self._cluster.connect(address)
        with kafka_errors():
            return await self._connections[address].send(request)

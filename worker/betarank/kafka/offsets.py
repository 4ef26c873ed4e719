"""Where a topic's partitions end, and how far a consumer group has come in them."""

from contextlib import closing
from typing import Any, NamedTuple

from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.commit import OffsetFetchRequest

from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.errors import kafka_errors, raise_for
from betarank.kafka.members import group_coordinator
from betarank.kafka.requests import LATEST, READ_UNCOMMITTED, offsets_at
from betarank.kafka.topics import same_topic


class Committed(NamedTuple):
    offset: int
    """Negative if the group has committed none."""
    metadata: str


async def ends_of(cluster: Cluster, topic: Topic, isolation: int = READ_UNCOMMITTED) -> list[int]:
    """`Offsets.ends`, from the present leaders."""
    with closing(Offsets(cluster, "")) as offsets:
        return await offsets.ends(same_topic(topic, await cluster.describe([topic.name])), isolation)


class Offsets:
    """It keeps its connections, and whom to ask, until `close`. Call that after an error too."""

    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster, self._group = cluster, group
        self._connections: dict[tuple[str, int], AIOKafkaConnection] = {}
        self._coordinator: tuple[str, int] | None = None

    async def ends(self, topic: Topic, isolation: int = READ_UNCOMMITTED) -> list[int]:
        """Each partition's high watermark, or with `READ_COMMITTED` its last stable offset.

        It asks the leaders that `topic` names.
        """
        leaders, ends = [topic.leader_of(number) for number in range(len(topic.leaders))], {}
        for leader in set(leaders):
            request = offsets_at(topic.name, topic.led_by(leader), LATEST, isolation)
            [(_, answers)] = (await self._ask(leader, request)).topics
            for number, code, _, offset in answers:
                raise_for(code, topic.name)
                ends[number] = offset
        return [ends[number] for number in range(len(leaders))]

    async def committed(self, topic: Topic) -> list[Committed]:
        """For each partition. Those of an open transaction don't show yet."""
        self._coordinator = self._coordinator or await group_coordinator(self._cluster, self._group)
        request = OffsetFetchRequest(self._group, [(topic.name, list(range(len(topic.leaders))))])
        response = await self._ask(self._coordinator, request)
        raise_for(response.error_code, self._group)
        [(_, answers)], committed = response.topics, []
        for _, offset, metadata, code in sorted(answers):
            raise_for(code, self._group)
            committed.append(Committed(offset, metadata or ""))
        return committed

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()
        self._connections, self._coordinator = {}, None

    async def _ask(self, address: tuple[str, int], request: Any) -> Any:
        if address not in self._connections:
            self._connections[address] = await self._cluster.connect(address)
        with kafka_errors():
            return await self._connections[address].send(request)

"""Who is in a consumer group, as seen from outside it."""

from typing import NamedTuple

from aiokafka.client import CoordinationType
from aiokafka.coordinator.protocol import ConsumerProtocol
from aiokafka.protocol.admin import DescribeGroupsRequest

from betarank.kafka.cluster import Cluster
from betarank.kafka.coordinators import find_coordinator
from betarank.kafka.errors import raise_for


class Member(NamedTuple):
    id: str
    host: str
    """The address that it connects from, as its coordinator sees it."""
    partitions: dict[str, list[int]] | None
    """Its assignment, by topic. None while the group rebalances, as Kafka then reports none."""


async def group_members(cluster: Cluster, group: str) -> list[Member]:
    """Empty if there is no such group. A member that has died is listed until its session times out."""
    coordinator = await find_coordinator(cluster, group, CoordinationType.GROUP)
    response = await cluster.ask_broker(coordinator, DescribeGroupsRequest([group]))
    [(code, _, _, protocol_type, _, members)] = response.groups
    raise_for(code, group)
    of_consumers = protocol_type == ConsumerProtocol.PROTOCOL_TYPE  # Others have their own encodings.
    return [
        Member(member_id, host.removeprefix("/"), _partitions(assignment) if of_consumers else {})
        for member_id, _, host, _, assignment in members
    ]


def _partitions(assignment: bytes) -> dict[str, list[int]] | None:
    return dict(ConsumerProtocol.ASSIGNMENT.decode(assignment).assignment) if assignment else None

"""Requests in Kafka's protocol.

We need topic ids and leader epochs, which aiokafka's own requests leave out. So Metadata, Fetch and
OffsetForLeaderEpoch are each sent in one fixed version that has them.
"""

from contextlib import nullcontext, suppress
from io import BytesIO
from typing import Any, NamedTuple

from aiokafka.errors import IncompatibleBrokerVersion
from aiokafka.protocol.abstract import AbstractType
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.fetch import FetchRequest_v11
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.types import (
    Array,
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    String,
    TaggedFields,
)

from betarank.kafka.errors import Transient, raise_for
from betarank.settings import END_OF_PARTITION, START_OF_PARTITION

CONSUMER = -1
"""What a client that is no broker gives as its replica id."""
READ_UNCOMMITTED, READ_COMMITTED = 0, 1
EARLIEST, LATEST = START_OF_PARTITION, END_OF_PARTITION
"""What ListOffsets takes in place of a time, to ask for a partition's first offset and for its end."""


class Request(NamedTuple):
    """A request of a fixed version, in the form that an aiokafka connection's `send` takes."""

    fields: Any

    def prepare(self, versions: dict[int, tuple[int, int]]) -> Any:
        key, version = self.fields.API_KEY, self.fields.API_VERSION
        lowest, highest = versions.get(key, (-1, -1))
        if not lowest <= version <= highest:
            raise IncompatibleBrokerVersion(f"it lacks version {version} of the request with API key {key}")
        return self.fields


def metadata(topics: list[str]) -> Request:
    """Metadata with each topic's id, which tells a recreated topic from an earlier one of the same name."""
    return Request(_Metadata10([(bytes(16), name, {}) for name in topics], False, False, True, {}))


def fetch(topic: str, partition: int, leader_epoch: int, offset: int, size: int, wait_ms: int) -> Request:
    """Fetch committed records, with no fetch session. A broker with another leader epoch refuses it."""
    wanted, no_session = [(topic, [(partition, leader_epoch, offset, -1, size)])], (0, -1)
    return Request(FetchRequest_v11(CONSUMER, wait_ms, 1, size, READ_COMMITTED, *no_session, wanted, [], ""))


def offsets_at(topic: str, partitions: list[int], time: int, isolation: int = READ_UNCOMMITTED) -> Any:
    """A ListOffsets request for the first offset from this time on, in each of these partitions."""
    return OffsetRequest(CONSUMER, isolation, [(topic, [(number, time) for number in partitions])])


def offsets_in(response: Any, *, partial: bool = False) -> dict[int, int]:
    """Each partition's offset in the answer to `offsets_at`.

    A partition with a transient error raises it, or with `partial` is left out.
    """
    [(topic, answers)], offsets = response.topics, {}
    for number, code, _, offset in answers:
        with suppress(Transient) if partial else nullcontext():
            raise_for(code, topic)
            offsets[number] = offset
    return offsets


def end_of_epoch(topic: str, partition: int, leader_epoch: int, epoch: int) -> Request:
    """Ask where the records of `epoch` end in the log of the present leader, which has `leader_epoch`."""
    return Request(_OffsetForLeaderEpoch3(CONSUMER, [(topic, [(partition, leader_epoch, epoch)])]))


class _Uuid(AbstractType[bytes]):  # type: ignore[misc]
    @classmethod
    def encode(cls, value: bytes) -> bytes:
        return value

    @classmethod
    def decode(cls, data: BytesIO) -> bytes:
        return data.read(16)


_TEXT, _TAGS, _NODES = CompactString("utf-8"), ("tags", TaggedFields), CompactArray(Int32)


class _MetadataResponse10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)),
        ("cluster_id", _TEXT),
        ("controller", Int32),
        ("topics", CompactArray(
            ("error", Int16), ("name", _TEXT), ("id", _Uuid), ("internal", Boolean),
            ("partitions", CompactArray(
                ("error", Int16), ("number", Int32), ("leader", Int32), ("epoch", Int32),
                ("replicas", _NODES), ("in_sync", _NODES), ("offline", _NODES), _TAGS,
            )),
            ("operations", Int32), _TAGS,
        )),
        ("operations", Int32),
        _TAGS,
    )  # fmt: skip


class _Metadata10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _MetadataResponse10
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _Uuid), ("name", _TEXT), _TAGS)),
        ("create", Boolean),
        ("cluster_operations", Boolean),
        ("topic_operations", Boolean),
        _TAGS,
    )


def _for_each_partition(*fields: tuple[str, Any]) -> tuple[str, Any]:
    return "topics", Array(("name", String("utf-8")), ("partitions", Array(*fields)))


class _OffsetForLeaderEpochResponse3(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 23, 3
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        _for_each_partition(("error", Int16), ("number", Int32), ("epoch", Int32), ("end", Int64)),
    )


class _OffsetForLeaderEpoch3(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 23, 3, _OffsetForLeaderEpochResponse3
    SCHEMA = Schema(
        ("replica", Int32), _for_each_partition(("number", Int32), ("leader_epoch", Int32), ("epoch", Int32))
    )

"""The settings that we give each topic, and reading those that it has.

A topic is named `<prefix>.<role>`, and its role decides its settings.
"""

import math

from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.protocol.admin import DescribeConfigsRequest

from betarank.kafka.cluster import Cluster
from betarank.kafka.errors import raise_for

DAY_MS = 86_400_000
# Replicas of a topic: with three, one broker can fail and writes are still acknowledged by two.
REPLICAS_DEFAULT = 3
# Bytes in a batch: Kafka's default limit, and the least that will do. Our largest batch is one rejected
# record, truncated to about 1,000,000 bytes, and compression can add a little.
BATCH_BYTES_MAX, BATCH_BYTES_MIN = 1_048_588, 1_010_000

POLICIES = {
    "votes": "delete",
    "forwarded": "delete",
    "changelog": "compact",
    "rankings": "compact",
    "rejected": "delete",
    "bridge": "compact",
}
"""Each role's `cleanup.policy`. It is the one setting for which no other value will do."""

Choices = dict[str, list[int | str]]
"""Each setting's values, the best first. The second is for hosted services that refuse the first."""

_KEPT_A_WEEK: Choices = {
    "retention.ms": [7 * DAY_MS],
    "segment.ms": [DAY_MS],  # Kafka deletes whole segments, and these hold voter ids.
}
# Both lags bound how long erased data stays on the brokers' disks.
_COMPACTED: Choices = {
    "max.compaction.lag.ms": [DAY_MS, 7 * DAY_MS],
    "delete.retention.ms": [DAY_MS],
    "segment.bytes": [2**27],  # The newest segment is never compacted, and recovery reads all of it.
}
CLEANING: dict[str, Choices] = {
    "votes": {},
    "forwarded": _KEPT_A_WEEK,
    "changelog": _COMPACTED,
    "rankings": _COMPACTED,
    "rejected": _KEPT_A_WEEK,
    "bridge": _COMPACTED,
}
"""The settings that say how soon old records leave each role's topic."""


def choices(role: str, replicas: int) -> Choices:
    """All the settings of a new topic, except for `cleanup.policy`."""
    return CLEANING[role] | {
        "max.message.bytes": [BATCH_BYTES_MAX, 2**20],
        "min.insync.replicas": [in_sync_wanted(replicas)],
        "unclean.leader.election.enable": ["false"],
    }


def in_sync_wanted(replicas: int) -> int:
    """`min.insync.replicas`: a majority, unless that would stop all writes when one broker is down."""
    return replicas // 2 + 1 if replicas > 2 else 1


def tombstone_retention_ms(config: dict[str, str]) -> float:
    """How long a compacted topic keeps tombstones. Redpanda reports -1 if it never drops them."""
    kept = int(config.get("delete.retention.ms", DAY_MS))
    return math.inf if kept < 0 else kept


async def read_configs(cluster: Cluster, names: list[str]) -> dict[str, dict[str, str]]:
    """Each topic's settings. Other brokers than Apache's, which speak its protocol, may lack some."""
    request = DescribeConfigsRequest([(ConfigResourceType.TOPIC, name, None) for name in names])
    configs = {}
    for code, _, _, name, entries in (await cluster.ask(request)).resources:
        raise_for(code, name)
        configs[name] = {key: value for key, value, *_ in entries if value is not None}
    return configs

"""How far `betarank bridge` has read a site's change topics.

With each checkpoint the bridge commits its offsets to the consumer group `<prefix>-bridge`. The group also
tells which topics it reads, so a topic of which it has committed nothing yet is not seen here.
"""

import time
from contextlib import closing

from betarank.kafka.cluster import Cluster
from betarank.kafka.configs import DAY_MS
from betarank.kafka.errors import AccessDenied
from betarank.kafka.offsets import Offsets, ends_of, offset_at

# Milliseconds for which Kafka is trusted to keep a committed offset. Its default is a week.
_OFFSETS_KEPT_MS = DAY_MS


async def bridge_offsets(cluster: Cluster) -> dict[tuple[str, int], int]:
    """By topic and partition. It is empty if there is no bridge, or if the ACLs hide its group."""
    try:
        with closing(Offsets(cluster, f"{cluster.settings.prefix}-bridge")) as offsets:
            committed = await offsets.all_committed()
    except AccessDenied:
        return {}
    return {place: each.offset for place, each in committed.items() if each.offset >= 0}


async def unread_by_bridge(cluster: Cluster) -> dict[str, list[range]]:
    """For each change topic, the offsets that the bridge has yet to read in each of its partitions."""
    if not (committed := await bridge_offsets(cluster)):
        return {}
    unread: dict[str, list[range]] = {}
    for name, topic in (await cluster.describe(sorted({name for name, _ in committed}))).items():
        unread[name] = []
        for partition, end in enumerate(await ends_of(cluster, topic)):
            start = committed.get((name, partition))
            if start is None:
                # Either the bridge has read nothing here, or it did so long ago and Kafka has let the offset
                # expire. Only records that are too recent for the second are certainly unread.
                since = time.time_ns() // 10**6 - _OFFSETS_KEPT_MS
                start = await offset_at(cluster, topic, partition, since)
            unread[name].append(range(end if start < 0 else start, end))
    return unread

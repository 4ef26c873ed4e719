"""Finding the last value of a key that is written often, from the end of a partition."""

from contextlib import closing

from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.errors import raise_for
from betarank.kafka.reader import Reader
from betarank.kafka.requests import LATEST, READ_COMMITTED, offsets_at


async def last_value(cluster: Cluster, topic: Topic, partition: int, key: bytes) -> bytes | None:
    """Its last committed value before any open transaction. Each step back reads four times as much."""
    end = await last_stable_offset(cluster, topic, partition)
    size, value = 2, None  # A transaction's last record, and its marker.
    while end > 0 and value is None:
        with closing(Reader(cluster, topic, partition)) as reader:
            start = reader.position = max(end - size, 0)
            while reader.position < end:
                value = dict((await reader.read()).pairs()).get(key, value)
        end, size = start, 4 * size
    return value


async def last_stable_offset(cluster: Cluster, topic: Topic, partition: int) -> int:
    """Where the first open transaction starts, or else the end. A fetch from there on would wait."""
    request = offsets_at(topic.name, [partition], LATEST, READ_COMMITTED)
    [(_, [(_, code, _, offset)])] = (await cluster.ask_broker(topic.leader_of(partition), request)).topics
    raise_for(code, topic.name)
    return int(offset)

"""Finding the last value of a key that is written often, from the end of a partition."""

from contextlib import closing

from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.offsets import last_stable_offset
from betarank.kafka.reader import Reader


async def last_value(cluster: Cluster, topic: Topic, partition: int, key: bytes) -> bytes | None:
    """The key's last committed value before any open transaction.

    It reads backwards from the end in windows, each four times as long as the one before.
    """
    end = await last_stable_offset(cluster, topic, partition)
    size, value = 2, None  # The first window fits a transaction's last record and its commit marker.
    while end > 0 and value is None:
        with closing(Reader(cluster, topic, partition)) as reader:
            start = reader.position = max(end - size, 0)
            while reader.position < end:
                value = dict((await reader.read()).pairs()).get(key, value)
        end, size = start, 4 * size
    return value

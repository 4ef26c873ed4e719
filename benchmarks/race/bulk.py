"""Producing a backlog with no Python object for a record, several times as fast as a client's `produce`.

The layout is "Record Batch" in Kafka's documentation of its message format, version 2.
"""

import asyncio
import functools
import struct
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from aiokafka import TopicPartition
from aiokafka.client import AIOKafkaClient
from aiokafka.codec import lz4_encode
from aiokafka.errors import for_code
from aiokafka.partitioner import murmur2
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.util import calc_crc32c, encode_varint

# About what a busy producer gathers for a partition. A record must be shorter than this many bytes, too.
BATCH_RECORDS = 2000
LZ4 = 3


def send(brokers, topic, chunks, mispartitioned=False):
    """Each chunk is an Arrow array of keys and one of values. It never retries, so it sends nothing twice."""

    async def write(client, partition, keys, values):
        leader = client.cluster.leader_for_partition(TopicPartition(topic, partition))
        for batch in _batches(keys, values):
            request = ProduceRequest(None, -1, 30_000, [(topic, [(partition, batch)])])  # With acks=all.
            [(_, [(_, code, *_)])] = (await client.send(leader, request)).topics
            if code:
                raise for_code(code)()

    async def run():
        client = AIOKafkaClient(bootstrap_servers=brokers)
        try:
            await client.bootstrap()
            await client.add_topic(topic)
            count = len(client.cluster.partitions_for_topic(topic))
            for keys, values in chunks:
                coded = keys.dictionary_encode()
                homes = [partition_of(key, count, mispartitioned) for key in coded.dictionary.to_pylist()]
                partitions = np.array(homes)[coded.indices]
                rows = {n: np.flatnonzero(partitions == n) for n in set(homes)}
                writes = [write(client, n, keys.take(r), values.take(r)) for n, r in rows.items()]
                await asyncio.gather(*writes)
        finally:
            await client.close()

    asyncio.run(run())


@functools.lru_cache(2**18)
def partition_of(key, count, wrong=False):
    """What Java's partitioner gives, or if `wrong` the next partition."""
    return ((murmur2(key) & 0x7FFFFFFF) + wrong) % count


def _batches(keys, values):
    def sized(texts):
        return _varints().take(pc.binary_length(texts)), texts

    deltas = _varints().take(np.arange(len(keys)) % BATCH_RECORDS)
    # No attributes and the batch's timestamp come first, and no headers last.
    bodies = pc.binary_join_element_wise(b"\0\0", deltas, *sized(keys), *sized(values), b"\0", b"")
    _, ends, data = pc.binary_join_element_wise(*sized(bodies), b"").buffers()
    ends = np.frombuffer(ends, np.int32)
    for first in range(0, len(keys), BATCH_RECORDS):
        count, now = min(BATCH_RECORDS, len(keys) - first), time.time_ns() // 10**6
        # The three -1 are the id, epoch and sequence number of a producer that is not idempotent.
        checked = struct.pack(">hiqqqhii", LZ4, count - 1, now, now, -1, -1, -1, count)
        checked += lz4_encode(memoryview(data)[ends[first] : ends[first + count]].tobytes(), level=0)
        rest = struct.pack(">ibI", -1, 2, calc_crc32c(checked)) + checked  # Leader epoch and magic.
        yield struct.pack(">qi", 0, len(rest)) + rest


@functools.cache
def _varints():
    encoded = [bytearray() for _ in range(BATCH_RECORDS)]
    for number, each in enumerate(encoded):
        encode_varint(number, each.append)
    return pa.array(encoded, pa.binary())

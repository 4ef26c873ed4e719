"""Writing whole batches to Kafka, in a transaction or not."""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition

from betarank.stream.cluster import REQUEST_SECONDS, Cluster, denial_is_failure
from betarank.stream.private import abandon, fill
from betarank.stream.records import Header

Message = tuple[bytes | None, bytes | None, Sequence[Header]]
Writes = Mapping[tuple[str, int], Iterable[Message]]
"""Keys, values and headers, for each topic and partition."""

# Bytes of records in a batch: below Kafka's limit even if compression adds to them.
BATCH_BYTES = 900_000
# Seconds to start a producer or finish a write. aiokafka would try for ever.
WRITE_SECONDS = 30


class Producer:
    def __init__(self, cluster: Cluster, transactional_id: str | None = None) -> None:
        self._producer = AIOKafkaProducer(
            bootstrap_servers=cluster.bootstrap,
            client_id="betarank",
            transactional_id=transactional_id,
            enable_idempotence=True,
            compression_type="snappy",  # aiokafka's lz4 is fixed at a slow level.
            max_batch_size=BATCH_BYTES,
            request_timeout_ms=1000 * REQUEST_SECONDS,
            transaction_timeout_ms=2000 * WRITE_SECONDS,
            retry_backoff_ms=20,
            **cluster.security,
        )

    async def start(self) -> None:
        """With a transactional id this is the fence: it returns once no earlier holder can commit."""
        await _bounded(self._producer.start())

    async def write(self, writes: Writes) -> None:
        """Returns when every record is acknowledged."""
        await _bounded(self._write(writes))

    async def commit(self, writes: Writes, group: str, offsets: Mapping[tuple[str, int], int]) -> None:
        """All or nothing. If it raises, nobody knows which."""
        await self._producer.begin_transaction()
        await self.write(writes)  # commit_transaction() would not notice a batch that failed.
        if offsets:
            positions = {TopicPartition(*place): offset for place, offset in offsets.items()}
            await _bounded(self._producer.send_offsets_to_transaction(positions, group))
        await _bounded(self._producer.commit_transaction())

    async def close(self) -> None:
        await abandon(self._producer)

    async def _write(self, writes: Writes) -> None:
        # Side by side, so that one request adds all partitions to the transaction.
        sends = [asyncio.ensure_future(self._send(*place, messages)) for place, messages in writes.items()]
        try:
            await asyncio.gather(*sends)
        finally:
            for send in sends:
                send.cancel()

    async def _send(self, topic: str, partition: int, messages: Iterable[Message]) -> None:
        rest, sent = iter(messages), []
        message = next(rest, None)
        while message:
            batch = self._producer.create_batch()
            message = fill(batch, message, rest)
            sent.append(await self._producer.send_batch(batch, topic, partition=partition))
        await asyncio.gather(*sent)


async def _bounded(step: Awaitable[Any]) -> None:
    with denial_is_failure():
        async with asyncio.timeout(WRITE_SECONDS):
            await step

"""Writing whole batches to Kafka, in a transaction or not."""

import asyncio
import time
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.codec import snappy_encode
from aiokafka.errors import IllegalOperation, TransactionalIdAuthorizationFailed

from betarank.kafka.cluster import REQUEST_SECONDS, Cluster
from betarank.kafka.errors import denied, kafka_errors
from betarank.kafka.patches import abandon, fill, new_batch, throttled_until, transaction_error
from betarank.kafka.records import Header

T = TypeVar("T")
Message = tuple[bytes | None, bytes | None, Sequence[Header]]
Writes = Mapping[tuple[str, int], Iterable[Message]]
"""Keys, values and headers, for each topic and partition."""

# Bytes of records in a batch: below Kafka's limit even if compression adds to them.
BATCH_BYTES = 900_000
# Seconds to start a producer or finish a write, throttling aside. aiokafka would try for ever.
WRITE_SECONDS = 30


class Producer:
    def __init__(self, cluster: Cluster, transactional_id: str | None = None) -> None:
        self._id, self._scheduler = transactional_id, cluster.scheduler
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

    @property
    def throttled_until(self) -> float:
        """The `time.monotonic()` until which a quota holds our next write back."""
        return throttled_until(self._producer)

    async def start(self) -> None:
        """With a transactional id, this fences its earlier producers: none can commit once it returns."""
        await self._bounded(self._start())

    async def begin(self) -> None:
        await self._bounded(self._producer.begin_transaction())

    async def write(self, writes: Writes, timestamp: int | None = None) -> dict[tuple[str, int], int]:
        """Returns when every record is acknowledged, with the offset of each partition's first.

        `timestamp` is the records', in milliseconds, and by default the present.
        """
        return await self._bounded(self._write(writes, timestamp or time.time_ns() // 10**6))

    async def commit(self, group: str, offsets: Mapping[tuple[str, int], tuple[int, str]]) -> None:
        """Commit all that was written since `begin`. If it raises, the commit may or may not have happened.

        `offsets` has the group's offsets to commit in the same transaction, each with its metadata.
        """
        if offsets:
            positions = {TopicPartition(*place): offset for place, offset in offsets.items()}
            await self._bounded(self._producer.send_offsets_to_transaction(positions, group))
        await self._bounded(self._producer.commit_transaction())

    async def close(self) -> None:
        await abandon(self._producer)

    async def _start(self) -> None:
        try:
            await self._producer.start()
        except TransactionalIdAuthorizationFailed:  # aiokafka's error doesn't name the id.
            raise denied(f"Write on the transactional id {self._id}") from None

    async def _write(self, writes: Writes, timestamp: int) -> dict[tuple[str, int], int]:
        await self._scheduler.wait()  # For each partition's first batch.
        # Concurrently, so that one request adds all partitions to the transaction.
        sends = [asyncio.ensure_future(self._send(*place, writes[place], timestamp)) for place in writes]
        try:
            batches = await asyncio.gather(*sends)
            return {place: sent[0].offset for place, sent in zip(writes, batches, strict=True) if sent}
        finally:
            for send in sends:
                send.cancel()

    async def _send(self, topic: str, partition: int, messages: Iterable[Message], now: int) -> list[Any]:
        """Each batch is filled while the one before is on its way.

        It is queued only once the one before is acknowledged: during a throttle, it would expire in
        aiokafka's queue.
        """
        rest, sent = iter(messages), list[Any]()
        message = next(rest, None)
        while message:
            if sent:
                await self._scheduler.wait()
            batch = new_batch(self._producer, compressed=_worth_compressing(message[1] or b""))
            message = fill(batch, message, rest, now)
            if sent:
                await sent[-1]
            sent.append(await self._producer.send_batch(batch, topic, partition=partition))
        return await asyncio.gather(*sent)  # A commit would not notice a batch that failed.

    async def _bounded(self, step: Awaitable[T]) -> T:
        """Await a step for at most `WRITE_SECONDS`, not counting the time for which a quota throttles us."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def give_up_unless_throttled() -> None:
            nonlocal timer
            left = self.throttled_until + WRITE_SECONDS - time.monotonic()
            if left > 0:
                timer = loop.call_later(left, give_up_unless_throttled)
            else:
                timeout.reschedule(0)

        with kafka_errors():
            async with asyncio.timeout(None) as timeout:
                timer = loop.call_later(WRITE_SECONDS, give_up_unless_throttled)
                try:
                    return await step
                except (AssertionError, IllegalOperation) as error:
                    # After a transaction has failed, as when we are fenced, these hide the real error.
                    raise transaction_error(self._producer) or error from None
                finally:
                    timer.cancel()


def _worth_compressing(value: bytes) -> bool:
    """Judge a batch by a sample of its first value. Voters' records are mostly hashes, which don't shrink."""
    return len(value) < 512 or len(snappy_encode(value[:4096])) < 0.5 * len(value[:4096])

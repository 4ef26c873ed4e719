"""Monkey patches of aiokafka's client and producer, and helpers that use their private names.

group.py does the same for the consumer. aiokafka's version is pinned, and tests check the names that we use.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition, client, conn
from aiokafka.errors import KafkaError, RequestTimedOutError
from aiokafka.producer import sender
from aiokafka.producer.message_accumulator import BatchBuilder, MessageAccumulator
from aiokafka.producer.transaction_manager import TransactionManager
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.util import calc_crc32c as crc32c

from betarank.kafka.scheduler import TIME_SLICE_SECONDS

__all__ = [
    "abandon",
    "crc32c",
    "fill",
    "new_batch",
    "throttled_until",
    "transaction_error",
    "transaction_state",
]

# Seconds between tries while no broker answers.
_BOOTSTRAP_AGAIN_SECONDS = 0.2
# Headers of a record, past which a batch can take too long to fill. A rejected record may bring thousands.
_HEADERS_USUAL = 8


class _Connection(conn.AIOKafkaConnection):  # type: ignore[misc]
    """A connection that honours quotas: it waits out the throttle time of the last answer (KIP-219).

    The broker reads nothing from the connection meanwhile, so a request sent earlier could time out.
    """

    throttled_until = 0.0

    def send(self, request: Any, expect_response: bool = True) -> Any:
        if time.monotonic() < self.throttled_until:
            return self._send_later(request, expect_response)
        return super().send(request, expect_response)

    async def _send_later(self, request: Any, expect_response: bool) -> Any:
        await asyncio.wait([self._closed_fut], timeout=self.throttled_until - time.monotonic())
        return await super().send(request, expect_response)

    @staticmethod
    async def _read(weak_self: Any) -> None:
        """Like aiokafka's, but it frees each answer's bytes at once, which halves a fetch's memory."""
        if not weak_self():
            return
        stream = weak_self()._reader
        while True:
            frame = await stream.readexactly(int.from_bytes(await stream.readexactly(4), signed=True))
            if not weak_self():
                return
            weak_self()._handle_frame(frame)
            del frame

    def _handle_frame(self, frame: bytes) -> None:
        _, _, answer = self._requests[0]
        super()._handle_frame(frame)
        if answer.cancelled() or answer.exception():
            return
        if milliseconds := getattr(answer.result(), "throttle_time_ms", 0):
            self.throttled_until = time.monotonic() + milliseconds / 1000


async def _update_metadata(self: Any, *arguments: Any) -> bool:
    if await _ask_known_brokers(self, *arguments):
        return True
    with suppress(KafkaError):
        await self.bootstrap()
        if await _ask_known_brokers(self, *arguments):
            return True
    await asyncio.sleep(_BOOTSTRAP_AGAIN_SECONDS)
    return False


def _increment_sequence(self: Any, partition: TopicPartition, increment: int) -> None:
    self._sequence_numbers[partition] = (self._sequence_numbers[partition] + increment) % 2**31


def _reenqueue(self: Any, batch: Any) -> None:
    self._batches[batch.tp].appendleft(batch)
    batch.reset_drain()


async def _create_conn(*address: Any, **options: Any) -> Any:
    connection, task = await conn.create_conn(*address, **options), asyncio.current_task()
    if task and "on_close" not in options:
        task.add_done_callback(lambda task: task.cancelled() and connection.close())
    return connection


# Each patch is applied here, under its reason.
conn.AIOKafkaConnection = _Connection
# When no known broker answers, all may have moved: go back to the bootstrap addresses (KIP-899).
_ask_known_brokers = client.AIOKafkaClient._metadata_update
client.AIOKafkaClient._metadata_update = _update_metadata
# Those addresses are tried in the order given, which puts the likeliest first, and not at random.
client.collect_hosts = partial(conn.collect_hosts, randomize=False)
# A client that is cancelled while it bootstraps leaves its first connection open.
client.create_conn = _create_conn
# When aiokafka queues a batch for a retry, it also drops it from the set of pending batches. If the batch
# then fails before that retry, it logs a KeyError.
MessageAccumulator.reenqueue = _reenqueue
# Kafka's sequence numbers wrap to 0, and aiokafka's to a negative number.
TransactionManager.increment_sequence_number = _increment_sequence
# After a timeout, ask who leads now, and don't wait on the same dead broker again.
RequestTimedOutError.invalid_metadata = True
# Never ask a broker to auto-create a topic, as it would get the wrong cleanup policy.
MetadataRequest.__init__.__defaults__ = (None, False)
# Seconds to wait while the last transaction's markers are written, which takes less than aiokafka's 0.02.
sender.BACKOFF_OVERRIDE = 0.005


async def abandon(producer: AIOKafkaProducer) -> None:
    """Close a producer at once. `stop()` would flush, which can hang or raise."""
    producer._closed = True
    for task in asyncio.all_tasks():  # The sender neither lists nor ends its tasks, which retry for ever.
        frame = getattr(task.get_coro(), "cr_frame", None)
        if frame and frame.f_locals.get("self") is producer._sender:
            task.cancel()
    await producer.client.close()


def throttled_until(producer: AIOKafkaProducer) -> float:
    return max((connection.throttled_until for connection in producer.client._conns.values()), default=0.0)


def transaction_state(producer: AIOKafkaProducer) -> TransactionManager:
    """It holds the producer's id, epoch and sequence numbers."""
    return producer._txn_manager


def transaction_error(producer: AIOKafkaProducer) -> BaseException | None:
    """What has ended the producer's transaction, if anything has."""
    ended = producer._txn_manager.wait_for_transaction_end()
    return ended.exception() if ended and ended.done() else None


def new_batch(producer: AIOKafkaProducer, *, compressed: bool) -> Any:
    if compressed:
        return producer.create_batch()
    size = producer._message_accumulator._batch_size
    return BatchBuilder(size, 0, is_transactional=producer._txn_manager.transactional_id is not None)


def fill(batch: Any, first: Any, rest: Iterator[Any], timestamp: int) -> Any:
    """Append keys, values and headers to an empty batch. Returns the first message left out, or None.

    This is `batch.append` without its Python wrapper, which costs more than the appending.
    """
    append, deadline = batch._builder.append, time.monotonic() + TIME_SLICE_SECONDS
    for count, message in enumerate(chain([first], rest)):
        key, value, headers = message
        is_slow = count and len(headers) > _HEADERS_USUAL and time.monotonic() > deadline
        if is_slow or append(count, timestamp, key, value, [*headers]) is None:
            batch._relative_offset = count
            return message
    batch._relative_offset = count + 1
    return None

"""Hostile batches, as a producer that is out of control could write them."""

import asyncio
from contextlib import suppress

from aiokafka import AIOKafkaProducer


def send_batches(site, partitions, values, codec="zstd", headers=()):
    """One compressed batch of all these values to each of these partitions. A reader meets all at once."""

    async def send():
        options = {"compression_type": codec, "max_batch_size": 2**31 - 1, "request_timeout_ms": 120_000}
        options |= {"transactional_id": f"{site.prefix}-flood", "transaction_timeout_ms": 600_000}
        async with (
            AIOKafkaProducer(bootstrap_servers=site.brokers, **options) as producer,
            producer.transaction(),
        ):
            for partition in partitions:
                batch = producer.create_batch()
                for value in values:
                    assert batch.append(key=None, value=value, timestamp=None, headers=list(headers))
                await (await producer.send_batch(batch, site.topic("votes"), partition=partition))

    site.create_topic("votes", {"max.message.bytes": str(2**23)})
    asyncio.run(send())


def peak_bytes(worker):
    """The most memory that the process has held, less the files that it has mapped now."""
    return status_bytes(worker.pid, "VmHWM") - status_bytes(worker.pid, "RssFile")


def status_bytes(pid, name):
    """A size in Linux's status of a process, or 0 if it has ended."""
    with suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/{pid}/status") as status:
        return sum(1024 * int(line.split()[1]) for line in status if line.startswith(f"{name}:"))
    return 0

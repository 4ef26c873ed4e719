"""Cast three votes with aiokafka, then print the thread's rankings until they show."""

import asyncio
import json
import os
import time

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.consumer import fetcher

BROKERS = os.environ.get("BETARANK_BROKERS", "127.0.0.1:9092")
PREFIX = os.environ.get("BETARANK_PREFIX", "betarank")
THREAD = "hello-aiokafka"
VOTES = [("first", "u1", 1), ("first", "u2", -1), ("second", "u1", 1)]


def is_abort_marker(_records, batch):
    marker = next(batch, None)
    return marker is not None and fetcher.ControlRecord.parse(marker.key) == fetcher.ABORT_MARKER


# Keep this: aiokafka 0.14 raises on a transaction marker that compaction has emptied.
fetcher.PartitionRecords._contains_abort_marker = is_abort_marker


async def cast_votes():
    async with AIOKafkaProducer(bootstrap_servers=BROKERS, acks="all") as producer:
        for comment, voter, vote in VOTES:
            version = time.time_ns() // 1_000_000
            event = {"thread": THREAD, "comment": comment, "voter": voter, "vote": vote, "version": version}
            await producer.send_and_wait(f"{PREFIX}.votes", json.dumps(event).encode(), key=THREAD.encode())


async def print_rankings():
    async with AIOKafkaConsumer(
        f"{PREFIX}.rankings",
        bootstrap_servers=BROKERS,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
    ) as consumer:
        async for record in consumer:
            if record.key == THREAD.encode() and record.value:  # No value: the group is now empty.
                comments = json.loads(record.value)["comments"]
                print(", ".join("{comment} +{up} -{down}".format(**row) for row in comments))
                if sum(row["up"] + row["down"] for row in comments) >= len(VOTES):
                    return


asyncio.run(cast_votes())
asyncio.run(print_rankings())

"""Cast three votes with confluent-kafka, then print the thread's rankings until they show."""

import json
import os
import time
import uuid
from contextlib import closing

from confluent_kafka import Consumer, KafkaException, Producer

BROKERS = os.environ.get("BETARANK_BROKERS", "127.0.0.1:9092")
PREFIX = os.environ.get("BETARANK_PREFIX", "betarank")
THREAD = "hello-confluent-kafka"
VOTES = [("first", "u1", 1), ("first", "u2", -1), ("second", "u1", 1)]


def raise_if_failed(error, _record):
    if error:
        raise KafkaException(error)


# Any partitioner counts; with Java's, murmur2, the worker need not forward the vote.
producer = Producer({"bootstrap.servers": BROKERS, "partitioner": "murmur2_random"})
for comment, voter, vote in VOTES:
    version = time.time_ns() // 1_000_000
    event = {"thread": THREAD, "comment": comment, "voter": voter, "vote": vote, "version": version}
    producer.produce(f"{PREFIX}.votes", json.dumps(event), key=THREAD, on_delivery=raise_if_failed)
producer.flush()

reading = {
    "bootstrap.servers": BROKERS,
    "group.id": str(uuid.uuid4()),  # A group of its own, so that it reads every partition from the start.
    "enable.auto.commit": False,
    "auto.offset.reset": "earliest",
    "isolation.level": "read_committed",
}
with closing(Consumer(reading)) as consumer:
    consumer.subscribe([f"{PREFIX}.rankings"])
    while True:
        if (record := consumer.poll(1)) is None:
            continue
        raise_if_failed(record.error(), record)
        if record.key() == THREAD.encode() and record.value():  # No value: the group is now empty.
            comments = json.loads(record.value())["comments"]
            print(", ".join("{comment} +{up} -{down}".format(**row) for row in comments))
            if sum(row["up"] + row["down"] for row in comments) >= len(VOTES):
                break

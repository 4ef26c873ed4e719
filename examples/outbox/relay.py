"""Move rows from the outbox of outbox.sql to the votes topic: relay.py SITE_DATABASE_URL

Rows are deleted only once Kafka has them. A crash in between sends them again, and their versions
make that harmless. Several relays can run at once.
"""

import json
import os
import sys
import time

import psycopg
from confluent_kafka import KafkaException, Producer
from psycopg.rows import dict_row

BROKERS = os.environ.get("BETARANK_BROKERS", "127.0.0.1:9092")
PREFIX = os.environ.get("BETARANK_PREFIX", "betarank")
TAKE = """
with taken as (select version from vote_outbox order by version limit 5000 for update skip locked)
delete from vote_outbox using taken where vote_outbox.version = taken.version returning vote_outbox.*"""


def raise_if_failed(error, _record):
    if error:
        raise KafkaException(error)


producer = Producer({"bootstrap.servers": BROKERS, "partitioner": "murmur2_random"})
with psycopg.connect(sys.argv[1], autocommit=True, row_factory=dict_row) as site:
    while True:
        with site.transaction():
            events = site.execute(TAKE).fetchall()
            for event in events:
                producer.produce(
                    f"{PREFIX}.votes", json.dumps(event), key=event["thread"], on_delivery=raise_if_failed
                )
            producer.flush()
        if not events:
            time.sleep(0.1)

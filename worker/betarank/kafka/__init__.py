"""Our Kafka client, and the only user of aiokafka.

`cluster` connects, `reader` and `records` fetch, `producer` writes, and `topics` creates and checks topics.
"""

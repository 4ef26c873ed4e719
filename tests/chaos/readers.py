"""Readers who stay on the rankings topic and on SQL throughout, and note all that they see."""

import json
from collections import defaultdict
from contextlib import closing

import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition


class Reader:
    def __init__(self, site):
        self.site, self.reads = site, 0
        self.seen = defaultdict(list)
        """For each (thread, comment), one (parent, up, down) after another."""
        self.restores = defaultdict(list)
        """For each of those, how many states had been seen at each restore."""

    def note(self, thread, comment, *state):
        states = self.seen[thread, comment]
        if not states or states[-1] != state:
            states.append(state)


class TopicReader(Reader):
    name = "the topic"

    def __init__(self, site):
        super().__init__(site)
        self.versions = defaultdict(list)
        self.published_at = [0.0] * site.partitions
        """When each partition's newest committed ranking was written."""

    def run(self, stop):
        config = {"group.id": "unused", "enable.auto.commit": False, "isolation.level": "read_committed"}
        config |= {"auto.offset.reset": "error"}
        topic, partitions = self.site.topic("rankings"), range(len(self.published_at))
        with closing(Consumer(self.site.client | config)) as consumer:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
            while not stop.is_set():
                for record in consumer.consume(10_000, 0.1):
                    if not record.error():
                        self._read(record)

    def _read(self, record):
        if record.value() is None:
            version = int(dict(record.headers())["betarank.version"])
        else:
            ranking = json.loads(record.value())
            version = ranking["version"]
            for row in ranking["comments"]:
                self.note(ranking["thread"], row["comment"], ranking["parent"], row["up"], row["down"])
        self.versions[record.key()].append(version)
        self.published_at[record.partition()] = record.timestamp()[1] / 1000
        self.reads += 1


class SqlReader(Reader):
    name = "SQL"

    def run(self, stop):
        while not stop.wait(0.1):
            try:
                with psycopg.connect(self.site.database, autocommit=True) as connection:
                    while not stop.wait(0.1):
                        self._read(connection)
            except (psycopg.OperationalError, psycopg.errors.UndefinedTable):
                continue

    def _read(self, connection):
        for row in connection.execute("select thread, comment, parent, up, down from betarank_rankings"):
            self.note(*row)
        self.reads += 1

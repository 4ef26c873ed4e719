"""One runner's own topics, database and process."""

import functools
import json
import signal
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import psycopg
from aiokafka.partitioner import murmur2
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.race import runners
from betarank.local.child import Child
from tests import servers
from tests.integration.site import Site

# The slowest peer needs about half of this for ten million votes.
PATIENCE_S = 900


class Lane(ExitStack):
    def __init__(self, runner, options, load):
        super().__init__()
        self.runner, self.options, self.load = runner, options, load
        self.peak_bytes = 0

    def __enter__(self):
        with ExitStack() as held:
            self.folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="betarank-race-")))
            self.prefix = held.enter_context(servers.fresh_prefix(self.options.brokers))
            if self.runner == "betarank-sqlite":
                self.url = f"sqlite:///{self.folder / 'rankings.sqlite'}"
                self._db = held.enter_context(closing(sqlite3.connect(self.folder / "rankings.sqlite")))
            else:
                self.url = held.enter_context(servers.fresh_database(self.options.postgres))
                self._db = held.enter_context(psycopg.connect(self.url, autocommit=True))
            self.site = Site(
                self.options.brokers, self.prefix, self.folder, self.url, self.options.partitions
            )
            self._producer = self.site.producer({"compression.type": "lz4"})
            if self.runner in runners.PEERS:
                self._db.execute(runners.PEER_SCHEMA)
                self.site.create_topic("rankings", {"cleanup.policy": "compact"})
            self.push(held.pop_all())
        return self

    def launch(self):
        """Start the runner on an empty folder, and return the time."""
        command = runners.command(self, tempfile.mkdtemp(dir=self.folder))
        self._child = Child(list(map(str, command)), self.folder / "log")
        self._process = psutil.Process(self._child.pid)
        self.callback(self.kill)
        return time.time()

    def kill(self):
        self._child.end(signal.SIGKILL)

    def output(self):
        return self._child.output()

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self._family())

    def wait(self, done):
        """Return the time at which `done()` first said yes."""
        deadline = time.time() + PATIENCE_S
        while True:
            if self._child.poll() is not None or time.time() > deadline:
                said = self.output()[-5000:]
                raise SystemExit(f"{said}\n{self.runner} stopped, or never reached the right result")
            self.peak_bytes = max(self.peak_bytes, sum(each.memory_info().rss for each in self._family()))
            if done():
                return time.time()
            time.sleep(0.1)

    def send(self, records):
        @functools.cache
        def wrong_partition(key):
            return ((murmur2(key) & 0x7FFFFFFF) + 1) % self.options.partitions

        topic = self.site.topic("votes")
        for key, value in records:
            partition = wrong_partition(key) if self.load.mispartitioned else -1
            while True:
                with suppress(BufferError):
                    self._producer.produce(topic, value, key, partition)
                    break
                self._producer.poll(0.01)

    def mark(self, name):
        """Send a vote to every partition; the function returned tells whether SQL shows them all."""
        threads = [f"{name}-{n}" for n in range(8 * self.options.partitions)]
        self.send((t.encode(), json.dumps({"thread": t, "comment": "c", "vote": 1})) for t in threads)
        self._producer.flush()
        sql = f"select 1 from betarank_rankings where thread in {tuple(threads)}"
        return lambda: len(self.query(sql)) == len(threads)

    def query(self, sql):
        """No rows while the runner has yet to create its tables."""
        with suppress(psycopg.errors.UndefinedTable, sqlite3.OperationalError):
            return self._db.execute(sql).fetchall()
        return []

    def reader(self, topic, config=None):
        usual = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        usual |= {"enable.partition.eof": True, "isolation.level": "read_committed"}
        consumer = self.enter_context(closing(Consumer(self.site.client | usual | (config or {}))))
        partitions = consumer.list_topics(topic).topics[topic].partitions
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
        return consumer

    def _family(self):
        return [self._process, *self._process.children(recursive=True)]

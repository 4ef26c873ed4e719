"""A site that uses betarank, for black-box tests: only commands, a Kafka client, SQL and HTTP."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import zip_longest
from pathlib import Path

import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)

from betarank.local.child import LOOPBACK, Child
from tests.ports import claim_port

BETARANK = Path(sys.executable).with_name("betarank")
SABOTAGE = Path(__file__).parents[1] / "chaos" / "sabotage.py"
# Long enough for a worker that has to compile its kernels on a busy machine.
PATIENCE_S = 120


def eventually(check, patience_s=PATIENCE_S):
    """Call `check` until it returns something true, or None after passing its own assertions."""
    deadline = time.monotonic() + patience_s
    while True:
        last_try = time.monotonic() > deadline
        try:
            result = check()
            assert result or result is None, f"still {result!r} after {patience_s} s"
            return result
        except AssertionError:
            if last_try:
                raise
        time.sleep(0.1)


def assert_same_groups(found, expected):
    """Names only the first difference: in CI, pytest takes minutes to print one between large rankings."""
    for group in found | expected:
        for position, (has, should) in enumerate(
            zip_longest(found.get(group, ()), expected.get(group, ())), 1
        ):
            assert has == should, f"{group}, position {position}"


def program(sabotage):
    """The command, with faults of tests/chaos/sabotage.py."""
    return [sys.executable, "-P", SABOTAGE, *sabotage, "--"] if sabotage else [BETARANK]


class Worker(Child):
    """A `betarank run` process."""

    def __init__(self, flags, data, log, sabotage=(), **options):
        self.http, self.data = f"{LOOPBACK}:{claim_port()}", data
        super().__init__(
            [*program(sabotage), "run", "--http", self.http, "--data", data, *map(str, flags)], log, **options
        )

    def get(self, path):
        """The status and the text of the answer; status 0 if nothing listens."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://{self.http}{path}", timeout=30) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as answer:
            with answer:
                return answer.code, answer.read().decode()
        except OSError:
            return 0, ""

    def wait_until_ready(self):
        def ready():
            if self.poll() is not None:
                raise RuntimeError(f"The worker exited with status {self.returncode}:\n{self.output()}")
            return self.get("/readyz")[0] == 200

        eventually(ready)

    def stop(self):
        """SIGTERM; returns the exit status."""
        return self.end(signal.SIGTERM)

    def crash(self):
        self.end(signal.SIGKILL)

    @contextmanager
    def paused(self):
        self.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            yield
        finally:
            self.send_signal(signal.SIGCONT)


class Site(ExitStack):
    """One prefix and one database. On exit it kills its workers and prints their logs."""

    def __init__(self, brokers, prefix, folder, database=None, partitions=4):
        super().__init__()
        self.brokers, self.prefix, self.folder, self.partitions = brokers, prefix, folder, partitions
        self.database = database or f"sqlite:///{folder / 'rankings.sqlite'}"
        self.client = {"bootstrap.servers": brokers, "log_level": 2}
        self.admin = AdminClient(self.client)
        self.workers = []

    def worker(self, *flags, ready=True, data=None, **options):
        """Start a worker, by default on an empty data folder. `flags` come last and replace the site's."""
        name = self.folder / f"worker{len(self.workers)}"
        usual = ["--brokers", self.brokers, "--prefix", self.prefix, "--database", self.database]
        usual += ["--partitions", self.partitions]
        worker = Worker([*usual, *flags], data or name, name.with_suffix(".log"), **options)
        self.workers.append(worker)
        self.callback(lambda: print(f"--- {name.name} ---\n{worker.output()}"))
        self.callback(worker.crash)
        if ready:
            worker.wait_until_ready()
        return worker

    def command(self, *words, status=0, sabotage=()):
        """Run a command on this site's Kafka and prefix, and return all that it printed."""
        done = subprocess.run(
            [*program(sabotage), *map(str, words), "--brokers", self.brokers, "--prefix", self.prefix],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=2 * PATIENCE_S,
        )
        assert status in (None, done.returncode) and "Traceback" not in done.stdout, done.stdout
        return done.stdout

    def delete_topic(self, name):
        self.admin.delete_topics([self.topic(name)])[self.topic(name)].result()
        eventually(lambda: self.topic(name) not in self.admin.list_topics(timeout=30).topics)

    def set_partitions(self, name, count):
        self.admin.create_partitions([NewPartitions(self.topic(name), count)])[self.topic(name)].result()
        eventually(lambda: self.partitions_of(name) == count)

    def partitions_of(self, name):
        return len(self.admin.list_topics(timeout=30).topics[self.topic(name)].partitions)

    def topic(self, name):
        return f"{self.prefix}.{name}"

    def create_topic(self, name, config=None):
        """Create the topic unless it exists."""
        if self.topic(name) in self.admin.list_topics(timeout=30).topics:
            return  # The client could wait for a broker that is down to tell it so.
        topic = NewTopic(self.topic(name), self.partitions, config=config or {})
        try:
            self.admin.create_topics([topic])[topic.topic].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise

    def alter_topic(self, name, config):
        entries = [
            ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
            for key, value in config.items()
        ]
        topic = ConfigResource("topic", self.topic(name), incremental_configs=entries)
        self.admin.incremental_alter_configs([topic])[topic].result()

    def producer(self, config=None):
        """A producer with Java's partitioner, unless `config` says otherwise."""
        self.create_topic("votes")
        usual = {"partitioner": "murmur2_random", "enable.idempotence": True}
        return Producer(self.client | usual | (config or {}))

    def send(self, events, config=None, **record):
        """Produce dicts as JSON keyed by their thread or voter, and bytes or None as they are, with no key.

        `record` overrides arguments of `produce`, such as `key` or `partition`.
        """
        producer, failures = self.producer(config), []
        usual = {"on_delivery": lambda error, _: error and failures.append(error)}
        for count, event in enumerate(events, 1):
            fields = {"value": event}
            if isinstance(event, dict):
                fields = {
                    "value": json.dumps(event),
                    "key": str(event.get("thread", event.get("voter", ""))) or None,
                }
            producer.produce(self.topic("votes"), **(usual | fields | record))
            if count % 50_000 == 0:  # Half of what the producer's queue holds.
                producer.flush(PATIENCE_S)
        if producer.flush(PATIENCE_S) or failures:
            raise RuntimeError(f"Events were not delivered: {failures[:3]}")

    def records(self, name):
        """Every committed record that the topic holds now, each partition's in order."""
        topic = self.topic(name)
        known = self.admin.list_topics(timeout=30).topics  # Asking by name could create it.
        unread = set(known[topic].partitions if topic in known else ())
        config = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True}
        config |= {"isolation.level": "read_committed", "fetch.wait.max.ms": 10}
        records, deadline = [], time.monotonic() + PATIENCE_S
        with closing(Consumer(self.client | config)) as consumer:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
            while unread:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"Partitions {unread} of {topic} could not be read to their end")
                for record in consumer.consume(10_000, 0.02):
                    if not record.error():
                        records.append(record)
                    elif record.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard(record.partition())
        return records

    def changelog(self):
        """{(partition, key): value}: the last record of each key, tombstones included."""
        return {(record.partition(), record.key()): record.value() for record in self.records("changelog")}

    def rankings(self):
        """{(thread, parent): ranking}: what compaction would leave of the rankings topic."""
        latest = {record.key(): record.value() for record in self.records("rankings")}
        rankings = map(json.loads, filter(None, latest.values()))
        return {(ranking["thread"], ranking["parent"]): ranking for ranking in rankings}

    def in_topic(self):
        """{(thread, parent): [(comment, up, down), ...]}, best first, from the rankings topic."""
        return {
            group: [(row["comment"], row["up"], row["down"]) for row in ranking["comments"]]
            for group, ranking in self.rankings().items()
        }

    def in_sql(self):
        """The same from the SQL view, which holds all of a group and not only its best."""
        groups = {}
        view = "select thread, parent, position, comment, up, down from betarank_rankings order by position"
        with suppress(psycopg.errors.UndefinedTable):
            for thread, parent, position, *row in self.query(view):
                group = groups.setdefault((thread, parent), [])
                group.append(tuple(row))
                assert position == len(group), f"{thread}, {parent}: position {position} is out of step"
        return groups

    def rejected(self):
        """(value, headers) of each rejected record."""
        return [
            (record.value(), {name: value.decode() for name, value in record.headers()})
            for record in self.records("rejected")
        ]

    def query(self, sql):
        """Run one statement and return its rows, if it has any."""
        path = self.database.removeprefix("sqlite:///")
        connection = psycopg.connect(path) if path == self.database else sqlite3.connect(path, timeout=30)
        with closing(connection), connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def settles_on(self, expected, top=100, patience_s=PATIENCE_S):
        """Wait until SQL holds exactly these groups, and the topic the best `top` of each."""

        def settled():
            if self.workers and all(worker.poll() is not None for worker in self.workers):
                raise RuntimeError("Every worker has exited")
            assert_same_groups(self.in_sql(), expected)
            assert_same_groups(self.in_topic(), {group: rows[:top] for group, rows in expected.items()})

        eventually(settled, patience_s)

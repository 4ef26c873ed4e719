"""The way of docs/site.md from a forum's tables to a site's rankings, with the files of examples/debezium."""

import json
import os
import signal
from contextlib import closing, contextmanager

from confluent_kafka import Consumer, TopicPartition

from betarank.local.child import LOOPBACK
from tests.integration.bridging import Bridge
from tests.integration.connect import Connect
from tests.integration.forum import EXAMPLE, Forum
from tests.integration.site import assert_same_groups, eventually
from tests.servers import Postgres

# What docker-compose.yml gives Connect.
CONNECT_SETTINGS = {
    "offset.flush.interval.ms": 1000,
    "config.providers": "env",
    "config.providers.env.class": "org.apache.kafka.common.config.provider.EnvVarConfigProvider",
    "config.providers.env.param.allowlist.pattern": "DEBEZIUM_PASSWORD",
}
# Debezium logs all its settings at each start. The end is enough to show why Connect has failed.
LOG_CHARACTERS_MAX = 5000


@contextmanager
def pipeline_to(site, data):
    """A full forum, prepared for Debezium. Neither Connect nor a bridge runs yet."""
    with Postgres(wal_level="logical") as server:
        forum = Forum(f"{server.url}/postgres", data)
        forum.query((EXAMPLE / "prepare.sql").read_text())
        yield Pipeline(site, forum, server.port)


class Pipeline:
    """Starts Connect and bridges. The site kills them when it exits, and prints their logs."""

    def __init__(self, site, forum, port):
        self.site, self.forum = site, forum
        self.connector = json.loads((EXAMPLE / "connector.json").read_text())
        self.connector["config"] |= {
            "database.hostname": LOOPBACK,
            "database.port": str(port),
            "database.dbname": "postgres",
            "topic.prefix": site.topic("site"),
        }
        self.settings = (EXAMPLE / "bridge.toml").read_text().replace('"site.', '"{prefix}.site.')
        self._running = {}

    def connect(self, plugins=()):
        variables = os.environ | {"DEBEZIUM_PASSWORD": "unused"}
        folder = self.site.folder / "connect"
        connect = Connect(
            self.site.brokers, folder, [self.connector], CONNECT_SETTINGS, plugins, env=variables
        )
        self._running["Connect"] = connect
        self.site.callback(lambda: print(f"--- Connect ---\n{connect.output()[-LOG_CHARACTERS_MAX:]}"))
        self.site.callback(connect.end, signal.SIGKILL)
        return connect

    def bridge(self):
        self._running["the bridge"] = bridge = Bridge(self.site, settings=self.settings)
        return bridge

    def kill(self, name):
        self.check()
        self._running.pop(name).end(signal.SIGKILL)

    def check(self):
        """Raise if a process has ended by itself."""
        for name, child in self._running.items():
            if child.poll() is not None:
                raise RuntimeError(f"{name} exited with status {child.returncode}")

    def wait_until(self, condition):
        return eventually(lambda: self.check() or condition())

    def written(self, name):
        """The sum of the end offsets of one of the site's topics."""
        topic = self.site.topic(name)
        known = self.site.admin.list_topics(timeout=30).topics
        if topic not in known:
            return 0
        with closing(Consumer(self.site.client | {"group.id": "unused"})) as consumer:
            partitions = [TopicPartition(topic, number) for number in known[topic].partitions]
            return sum(consumer.get_watermark_offsets(partition, 30)[1] for partition in partitions)

    def wait_for_more(self, name, records):
        wanted = self.written(name) + records
        self.wait_until(lambda: self.written(name) >= wanted)

    def settles(self):
        """Wait until the rankings are those of the forum's tables, and have `verify` agree."""
        expected = self.forum.rankings()
        self.wait_until(lambda: assert_same_groups(self.site.in_sql(), expected))
        self.site.settles_on(expected)
        self.verify()
        assert self.site.rejected() == []

    def verify(self, *flags, status=0):
        against = ["--against", self.forum.url, "--query", (EXAMPLE / "tallies.sql").read_text()]
        return self.site.command("verify", "--database", self.site.database, *against, *flags, status=status)

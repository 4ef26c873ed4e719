"""One runner's own database, folder and process."""

import signal
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.race import runners
from betarank.local.child import Child
from tests import servers

# The slowest peer needs about half of this for forty million votes.
PATIENCE_S = 2400


class Lane(ExitStack):
    def __init__(self, runner, track):
        super().__init__()
        self.runner, self.track = runner, track
        self.options, self.load, self.prefix, self.site = track.options, track.load, track.prefix, track.site
        self.peak_bytes = 0

    def __enter__(self):
        self.track.clear()
        with ExitStack() as held:
            self.folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="betarank-race-")))
            self._data = tempfile.mkdtemp(dir=self.folder)
            if self.runner == "betarank-sqlite":
                self.url = f"sqlite:///{self.folder / 'rankings.sqlite'}"
                self._db = held.enter_context(closing(sqlite3.connect(self.folder / "rankings.sqlite")))
            else:
                self.url = held.enter_context(servers.fresh_database(self.options.postgres))
                self._db = held.enter_context(psycopg.connect(self.url, autocommit=True))
            if self.runner in runners.PEERS:
                self._db.execute(runners.PEER_SCHEMA)
                self.site.create_topic("rankings", {"cleanup.policy": "compact"})
            self.push(held.pop_all())
        return self

    def launch(self, keep_disk=True):
        """Start the runner, and return the time."""
        if not keep_disk:
            self._data = tempfile.mkdtemp(dir=self.folder)
        self._child = Child(list(map(str, runners.command(self, self._data))), self.folder / "log")
        self._process = psutil.Process(self._child.pid)
        self.callback(self.kill)
        return time.time()

    def stop(self):
        if status := self._child.end(signal.SIGTERM):
            raise SystemExit(f"{self.output()[-5000:]}\n{self.runner} ended with status {status} on SIGTERM")

    def kill(self):
        self._child.end(signal.SIGKILL)

    def output(self):
        return self._child.output()

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self._family())

    def memory_bytes(self):
        """Resident, less mapped files: the kernel can take those back."""
        return sum(memory.rss - memory.shared for memory in map(psutil.Process.memory_info, self._family()))

    def folder_bytes(self):
        """On disk, so without the holes of a sparse file."""
        return sum(512 * path.stat().st_blocks for path in Path(self._data).rglob("*"))

    def wait(self, done, poll_s=0.1):
        """Return the time at which `done()` first said yes."""
        deadline = time.time() + PATIENCE_S
        while True:
            if self._child.poll() is not None or time.time() > deadline:
                said = self.output()[-5000:]
                raise SystemExit(f"{said}\n{self.runner} stopped, or never reached the right result")
            self.peak_bytes = max(self.peak_bytes, self.memory_bytes())
            if done():
                return time.time()
            time.sleep(poll_s)

    def shows(self, threads):
        """A function that tells whether SQL has these threads of one comment each."""
        sql = f"select 1 from betarank_rankings where thread in ({', '.join(map(repr, threads))})"
        return lambda: len(self.query(sql)) == len(threads)

    def query(self, sql):
        """No rows while the runner has yet to create its tables."""
        with suppress(psycopg.errors.UndefinedTable, sqlite3.OperationalError):
            cursor = self._db.execute(sql)
            return cursor.fetchall() if cursor.description else []
        return []

    @contextmanager
    def reader(self, topic, config=None):
        usual = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        usual |= {"enable.partition.eof": True, "isolation.level": "read_committed"}
        usual |= {"fetch.queue.backoff.ms": 10}  # By default, a full queue stops fetching for a second.
        with closing(Consumer(self.site.client | usual | (config or {}))) as consumer:
            partitions = consumer.list_topics(topic).topics[topic].partitions
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
            yield consumer

    def _family(self):
        return [self._process, *self._process.children(recursive=True)]

"""Runs the bridge's real logic with lists in place of the topics, and a dict in place of its state's."""

import json
import tomllib
import zlib
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from betarank.bridge.changes import Decoder
from betarank.bridge.feed import Feed
from betarank.bridge.head import Place, Progress
from betarank.bridge.router import Router
from betarank.bridge.state import State
from betarank.bridge.tables import parse_site
from betarank.columns.texts import ABSENT, Texts
from betarank.kafka.records import Fetched, Records
from betarank.state.changelog import MemoryStore
from tests.bridge.records import SETTINGS
from tests.reference_threads import Model


@dataclass
class ListReader:
    name: str
    partition: int
    position: int
    fetched: Fetched = field(default_factory=lambda: Fetched(b"", 0, []))


def as_texts(values):
    texts = Texts.of_bytes([value or b"" for value in values])
    texts.size[[value is None for value in values]] = ABSENT
    return texts


class Driver:
    def __init__(self, settings=SETTINGS, partitions=1, unframe=None):
        self.site = parse_site(tomllib.loads(settings.replace("{prefix}.site.", ""))["bridge"], "site.toml")
        self.store, self.logs, self.events, self.rejects = MemoryStore(), defaultdict(list), [], []
        self._partitions, self._unframe, self._timestamp = partitions, unframe, 1_800_000_000_000
        self.restart()

    def restart(self):
        """Lose all since the last checkpoint."""
        self.state = State(self.store)
        self.state.audit()
        self.router, self.feeds = Router(self.state, self.site.comments is not None), []
        for table in self.site.tables:
            progress = self.state.head.topics.setdefault(table.topic, Progress("id"))
            for number in range(self._partitions):
                place = progress.places.get(number, Place())
                reader = ListReader(f"{table.topic}[{number}]", number, place.offset)
                self.feeds.append(Feed(table, Decoder(table, self._unframe), reader, progress, place))

    def publish(self, records):
        for table, key, value in records:
            self._timestamp += 1
            self.logs[table, zlib.crc32(key or b"") % self._partitions].append((key, value, self._timestamp))

    def unread(self, feed):
        return self.logs[feed.table.topic, feed.reader.partition][feed.reader.position :]

    def read(self, feed, count=10**9, at_each_pause=lambda: False):
        """Returns False if `at_each_pause` has asked to stop."""
        keys, values, times = zip(*self.unread(feed)[:count], strict=True)
        offsets = np.arange(len(keys)) + feed.reader.position
        feed.reader.position += len(keys)
        step = feed.step(Records(offsets, np.array(times), as_texts(keys), as_texts(values), None))
        if any(at_each_pause() for _ in self.router.route(step.translation)):
            return False
        feed.advance(step)
        self.rejects += [reject.message for reject in step.rejects]
        return True

    def checkpoint(self):
        self.store.write(self.state.take_changes())
        for key, value, _ in self.router.outbox.take(1)[0]:
            self.events.append(event := json.loads(value))
            assert key.decode() == event.get("thread", event.get("voter"))

    def relay(self, records=()):
        """Read all that there is. Returns the rankings that the events so far come to."""
        self.publish(records)
        for feed in filter(self.unread, self.feeds):
            self.read(feed)
        self.checkpoint()
        return Model(self.events).groups()

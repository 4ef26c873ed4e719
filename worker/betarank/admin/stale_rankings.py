"""Tombstones for the groups that the rankings topic has and a restored state doesn't.

After a restore, workers publish all of the state's groups again. But a group that began after the backup
would keep its last record for good if reading the votes again never publishes it, as when its only comment
is soon hidden.
"""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from itertools import islice

from betarank.admin.backup_file import Summary
from betarank.admin.last_rankings import Group, LastRankings
from betarank.disk.folder import temporary_store
from betarank.events.partitioner import homes_of
from betarank.events.ranking import KEY_SEPARATOR, VERSION_HEADER, Ranking
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.producer import Message, Writes
from betarank.order.methods import Method
from betarank.state.cache import Cache, Limit
from betarank.state.changelog import Changelog, Store, read_head
from betarank.state.rankings import groups_of
from betarank.stream.layout import Layout

# Milliseconds by which the workers' clocks may lag behind that of the machine that took the backup.
_SKEW_MS = 3_600_000
# Groups looked up at once. Their tombstones take about 200 KB.
_GROUPS_AT_ONCE = 2048


class StaleRankings:
    def __init__(
        self, cluster: Cluster, rankings: Topic, summary: Summary, version: int, limit: Limit
    ) -> None:
        self._cluster, self._topic, self._time, self._limit = cluster, rankings, summary.time, limit
        old = summary.cut.positions[0]
        self._is_same = old.ids["rankings"] == rankings.id
        self.layout = Layout(old.partitions, old.rankings if self._is_same else len(rankings.leaders))
        """The backup's partitions, and those of this rankings topic that hold its keys."""
        self.version = version
        """The version that tombstones get. It is raised above each version that is found in the topic."""

    async def tombstones(self, partition: int, store: Store) -> AsyncIterator[Writes]:
        """The writes for one of the backup's partitions, whose changelog records are in `store`."""
        head = read_head(store)
        assert head
        cache = Cache(Changelog(store, head), Method(head.method, head.prior), self._limit)
        with closing(temporary_store()) as scratch:
            in_topic = LastRankings(self._cluster, self._topic, self.layout, partition, scratch)
            for reader in in_topic.readers if self._is_same else ():
                recent = await reader.offset_at(max(self._time - _SKEW_MS, 0))
                reader.seek(recent if recent >= 0 else (await reader.bounds())[1])
            await in_topic.catch_up()
            later = self._later(in_topic, head.checkpoint if self._is_same else 0)
            while groups := list(islice(later, _GROUPS_AT_ONCE)):
                if absent := _absent(cache, groups):
                    yield self._tombstones(absent)
        cache.drop()

    def _later(self, in_topic: LastRankings, checkpoint: int) -> Iterator[Group]:
        """The groups whose last ranking was published after this checkpoint."""
        for group, record in in_topic:
            if isinstance(record, Ranking) and record.version > checkpoint:
                self.version = max(self.version, record.version + 1)
                yield group

    def _tombstones(self, groups: list[Group]) -> Writes:
        writes: dict[tuple[str, int], list[Message]] = defaultdict(list)
        homes = homes_of([thread.encode() for thread, _ in groups], self.layout.rankings)
        for group, home in zip(groups, homes, strict=True):
            key = KEY_SEPARATOR.join(part.encode() for part in group if part)
            writes[self._topic.name, home].append((key, None, [(VERSION_HEADER, b"%d" % self.version)]))
        return writes


def _absent(cache: Cache, groups: list[Group]) -> list[Group]:
    """Those of the groups that have no visible comment in the state."""
    absent, ids = set(groups), sorted({thread.encode() for thread, _ in groups})
    while ids:
        threads = cache.hold(ids)
        listed, hot = groups_of(cache, threads[cache.hot.are_listed(threads)], 0, math.inf).groups, cache.hot
        names = hot.thread_ids.texts.take(hot.threads_of(listed)).strings(), hot.parents_of(listed).strings()
        absent, ids = absent.difference(zip(*names, strict=True)), ids[len(threads) :]
    return sorted(absent)

"""The partitions of all change topics: finding them, resuming them and choosing which to read."""

import asyncio
import logging

from betarank.bridge.changes import Decoder, Unframe
from betarank.bridge.feed import Feed
from betarank.bridge.head import Head, Place, Progress
from betarank.bridge.status import BridgeStatus
from betarank.bridge.tables import Site, Table, Votes
from betarank.errors import Failure
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.reader import Reader

log = logging.getLogger(__name__)


class Feeds:
    def __init__(
        self, cluster: Cluster, site: Site, head: Head, unframe: Unframe | None, status: BridgeStatus
    ) -> None:
        self.all: list[Feed] = []
        self._cluster, self._tables, self._head, self._status = cluster, site.tables, head, status
        self._decoders = {table.topic: Decoder(table, unframe) for table in site.tables}

    @property
    def due(self) -> list[Feed]:
        """Votes wait while another table has a backlog, so that few of them come before their comment."""
        others = [feed for feed in self.all if not isinstance(feed.table, Votes)]
        return others if any(feed.reader.behind for feed in others) else self.all

    async def wait(self, seconds: float) -> None:
        """Until a fetch is done, at most so long."""
        if fetches := [feed.reader.fetching() for feed in self.due]:
            await asyncio.wait(fetches, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(seconds)

    async def add_new(self, *, accept_gap: bool) -> None:
        found = await self._cluster.describe([table.topic for table in self._tables])
        for table in self._tables:
            if table.topic in found:
                await self._add(table, found[table.topic], accept_gap)
            elif table.topic not in self._status.missing_topics:
                log.warning(
                    "%s does not exist. Connect creates it with the table's first row: if the table has "
                    "rows, check the connector, and `topic` under %s",
                    *(table.topic, table.section),
                )
        self._status.missing_topics = [table.topic for table in self._tables if table.topic not in found]

    def again(self, feed: Feed) -> Feed:
        """Another feed of the same partition, at its start. Its places are not stored."""
        reader = Reader(self._cluster, feed.reader.topic, feed.reader.partition)
        return Feed(feed.table, self._decoders[feed.table.topic], reader, Progress(""), Place())

    def close(self) -> None:
        for feed in self.all:
            feed.reader.close()

    async def _add(self, table: Table, topic: Topic, accept_gap: bool) -> None:
        progress = self._head.topics.setdefault(topic.name, Progress(topic.id))
        known = sum(feed.table is table for feed in self.all)
        if progress.topic_id != topic.id:
            gap = "was deleted and created again, so changes that were never read may be lost"
            _pass(topic.name, gap, accept_gap and not known)
            progress.topic_id = topic.id
            progress.places = dict.fromkeys(progress.places, Place(version=_last_version(progress)))
        for partition in range(known, len(topic.leaders)):
            reader = Reader(self._cluster, topic, partition)
            # A row can move to a partition that is added, and its versions must go on rising.
            place = progress.places.setdefault(partition, Place(version=_last_version(progress)))
            self.all.append(Feed(table, self._decoders[topic.name], reader, progress, place))
            if lost := await reader.resume(place.offset, place.epoch, *await reader.bounds()):
                _pass(reader.name, lost, accept_gap)
                progress.places[partition] = Place(reader.position, version=place.version)
            reader.behind = reader.lag > 0


def _last_version(progress: Progress) -> int:
    return max((place.version for place in progress.places.values()), default=0)


def _pass(name: str, gap: str, is_accepted: bool) -> None:
    if not is_accepted:
        raise Failure(
            f"{name} {gap}: have the connector take a new snapshot, and start once with --accept-gap"
        )
    log.warning("%s %s: going on with what it has", name, gap)

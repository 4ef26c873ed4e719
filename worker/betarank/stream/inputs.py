"""All that one partition reads: its partitions of the votes topic, and its own of the forwarded topic."""

import logging
from collections.abc import Iterator

from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.reader import Reader
from betarank.kafka.topics import Topics
from betarank.stream.input import Input
from betarank.stream.layout import Layout
from betarank.stream.position import Place, Position

log = logging.getLogger(__name__)


class Inputs:
    def __init__(self, cluster: Cluster, topics: Topics, layout: Layout, partition: int) -> None:
        self._cluster, self._topics, self._layout, self._partition = cluster, topics, layout, partition
        self._votes, self._places, self._in_flight_end = dict[int, Input](), dict[int, Place](), 0
        self.forwarded = Input(Reader(cluster, topics.forwarded, partition), Place())

    def __iter__(self) -> Iterator[Input]:
        return iter([*self._votes.values(), self.forwarded])

    @property
    def due(self) -> list[Input]:
        """Those to read now. After a resize or a restore, the records that were being forwarded go first."""
        return [self.forwarded] if self.forwarded.reader.position < self._in_flight_end else list(self)

    @property
    def offsets(self) -> dict[int, int]:
        """In the votes topic."""
        return {number: each.reader.position for number, each in self._votes.items()}

    async def resume(self, position: Position, written: int) -> None:
        """Go on from a checkpoint's position, and save to it from now on. `written` is its timestamp."""
        topics, recreated = self._topics, position.recreated(self._topics)
        if {"changelog", "forwarded"} <= recreated:
            position.earlier_changelogs.append(position.ids["changelog"])
        # The tool that gave a copied changelog new timestamps has probably given the votes new ones too.
        restamped = "changelog" in recreated and position.timestamp != written
        numbers = self._layout.inputs(self._partition, topics.votes)
        if "votes" in recreated:  # It may have fewer partitions.
            position.votes = {number: place for number, place in position.votes.items() if number in numbers}
        self._places, self.forwarded.place = position.votes, position.forwarded
        for number in numbers:
            await self._open(topics.votes, number).resume("votes" in recreated, written, restamped)
        new_key = topics.changelog.id.encode() if position.earlier_changelogs else None
        await self.forwarded.resume("forwarded" in recreated, written, restamped, new_key)
        if "forwarded" in recreated or position.in_flight_end > self.forwarded.reader.end:  # It was cut back.
            position.in_flight_end = 0
        self._in_flight_end = position.in_flight_end

    async def add_new(self, votes: Topic) -> None:
        """Take on our share of the partitions that have been added to the votes topic."""
        for number in self._layout.inputs(self._partition, votes)[len(self._votes) :]:
            await self._open(votes, number).resume()
            log.info("partition %d now also reads %s[%d]", self._partition, votes.name, number)

    def close(self) -> None:
        for each in self:
            each.reader.close()

    def _open(self, votes: Topic, number: int) -> Input:
        place = self._places.setdefault(number, Place())
        self._votes[number] = Input(Reader(self._cluster, votes, number), place)
        return self._votes[number]

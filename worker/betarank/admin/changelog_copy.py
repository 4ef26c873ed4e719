"""Copying a partition of the changelog to a temporary store, for a command that needs all of its state."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from betarank.admin.kafka_access import unless_stuck
from betarank.admin.progress import Progress
from betarank.disk.local_store import LocalStore
from betarank.errors import Failure
from betarank.kafka.cluster import REQUEST_SECONDS, Cluster, Topic
from betarank.kafka.reader import Reader
from betarank.kafka.topics import RESTORE
from betarank.state.audit import audit
from betarank.state.changelog import read_head
from betarank.state.checksums import Damaged
from betarank.state.head import Head
from betarank.stream.replica import Replica
from betarank.stream.status import PartitionStatus


class ChangelogCopy:
    """Reads a partition of the changelog into `store`, which must be empty at first."""

    def __init__(self, cluster: Cluster, changelog: Topic, partition: int, store: LocalStore) -> None:
        self.reader, self.store = Reader(cluster, changelog, partition, REQUEST_SECONDS), store
        self._replica = Replica(self.reader, store, math.inf, PartitionStatus())

    async def catch_up(self, progress: Progress = lambda _: None) -> Head | None:
        await unless_stuck(self.reader, self._replica.catch_up(), progress)
        return read_head(self.store)

    async def checked(self, progress: Progress) -> Head:
        """Read to the end, and check that no record is damaged or missing."""
        with self.blaming_damage():
            head = await self.catch_up(progress)
            audit(self.store, runs=True)
        if not head:
            raise no_state(self.reader.name)
        return head

    @contextmanager
    def blaming_damage(self) -> Iterator[None]:
        try:
            yield
        except Damaged as damage:
            raise Failure(
                f"in {self.reader.name}, {damage}, so its tallies can't be trusted: {RESTORE}"
            ) from None


def refuse_format_1(head: Head, name: str) -> None:
    if head.migration:
        raise Failure(
            f"{name} has records of stored format 1: a worker of this release must run first, until it has "
            "converted them"
        )


def no_state(name: str) -> Failure:
    return Failure(f"{name} holds no state: check --prefix, and that a worker has run")

"""One partition's work with no broker: JSON goes in, and a real local store takes the changelog."""

from collections import Counter

from betarank.columns.texts import Texts
from betarank.disk.folder import temporary_store
from betarank.disk.local_store import Bookmark
from betarank.events.decode import decode
from betarank.order.methods import Method
from betarank.settings import Settings
from betarank.state.cache import Limit
from betarank.state.changelog import scan_all
from betarank.state.partition import PartitionState
from betarank.state.walks import next_threads
from betarank.stream.memory import Memory
from betarank.stream.status import Status


class Partition:
    """It has the memory of a worker with default settings and no other partition."""

    def __init__(self):
        self.store, self.memory = temporary_store(), Memory(Settings().memory, Status())
        self.state = PartitionState(self.store, Method(), limit=Limit(self.memory.cache_bytes))
        self.written = Counter()
        """Bytes of keys and values, for each topic."""

    def checkpoint(self, values=()):
        if values:
            batch, rejects = decode(Texts.of_bytes(values))
            assert not rejects + self.state.apply(batch)
        changes = self.state.take_changes()
        self.store.write(changes.changelog, Bookmark(0, 0))
        self.written.update(changelog=bytes_of(changes.changelog), rankings=bytes_of(changes.rankings))

    def unsent_rows(self):
        """The rows of each SQL transaction, until SQL would lack nothing."""
        while self.state.unsent:
            yield self.state.unsent.take(self.memory.sql_rows)

    def compacted(self):
        """What compaction leaves of the changelog, some records at a time."""
        return scan_all(self.store, b"")

    def close(self):
        self.store.close()


def bytes_of(records):
    return sum(len(record[0]) + len(record[1] or b"") for record in records)


def all_in_memory(store):
    """A new cache that holds every stored thread."""
    cache, start = PartitionState(store, Method()).cache, b""
    while start is not None:
        ids, start = next_threads(cache.changelog, start)
        while ids:
            ids = ids[len(cache.hold(ids)) :]
    return cache

"""Compiling the kernels, or loading them from disk, before the worker takes on any partition."""

from betarank.columns.texts import Texts
from betarank.events.decode import decode
from betarank.events.partitioner import partitions_of
from betarank.kafka.records import Fetched
from betarank.order.methods import Method
from betarank.settings import Settings
from betarank.state import format1
from betarank.state.changelog import MemoryStore
from betarank.state.clock import event_times
from betarank.state.partition import PartitionState
from betarank.state.voter_runs import MANIFEST_ENTRIES_MAX

# They make a run of voters. Applied again after a restart, they find their votes in it.
_EVENTS = (
    '{"type": "counts", "thread": "t", "comment": "a", "up": 24, "down": 3}',
    '{"type": "counts", "thread": "t", "comment": "b", "up": 3, "down": 0}',
    *(f'{{"thread": "t", "comment": "c", "vote": 1, "voter": {n}}}' for n in range(MANIFEST_ENTRIES_MAX + 2)),
    '{"type": "erase", "voter": 0, "mode": "retract"}',
    '{"type": "thread", "thread": "u", "status": "hidden"}',
)


def warm_up(settings: Settings) -> None:
    Fetched(b"", 0, []).take()
    batch, _ = decode(Texts.of(_EVENTS))
    partitions_of(batch.thread, 1)
    event_times(batch.version, batch.kind, 0, 0)
    store = MemoryStore()
    for _ in range(2):
        state = PartitionState(store, Method(settings.method, settings.prior))
        state.apply(batch)
        store.write(state.take_changes().changelog)
    state.unsent.take(1)


def warm_up_migration() -> None:
    state = PartitionState(store := MemoryStore(format1.smallest_changelog()), Method())
    while state.head.migration:
        store.write(state.take_changes().changelog)

"""Compiling the kernels, or loading them from disk, before the worker takes on any partition."""

from betarank.columns.texts import Texts
from betarank.events.decode import decode
from betarank.events.partition import partitions_of
from betarank.kafka.records import Fetched
from betarank.order.methods import Method
from betarank.settings import Settings
from betarank.state.clock import event_times
from betarank.state.threads import Threads

_EVENTS = (
    '{"type": "counts", "thread": "t", "comment": "a", "up": 24, "down": 3}',
    '{"type": "counts", "thread": "t", "comment": "b", "up": 3, "down": 0}',
    '{"thread": "t", "comment": "b", "vote": 1, "voter": "v"}',
    '{"thread": "u", "comment": "a", "vote": 1}',
    '{"type": "thread", "thread": "u", "status": "deleted"}',
)


def warm_up(settings: Settings) -> None:
    Fetched(b"", 0, []).take()
    batch, _ = decode(Texts.of(_EVENTS))
    partitions_of(batch.thread, 1)
    event_times(batch.version, batch.kind, 0, 0)
    threads = Threads.new(Method(settings.method, settings.prior))
    threads.apply(batch)
    threads.settle(0)
    threads.take_changes()
    threads.take_rows()

"""Setting the process up for backup, restore and resize, which pass over the whole state."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from betarank.admin.kafka_access import kafka_faults
from betarank.columns.preload import preload
from betarank.kafka.cluster import Cluster
from betarank.settings import Settings
from betarank.state.cache import Limit
from betarank.stream.allocator import tune_allocator
from betarank.stream.memory import Memory
from betarank.stream.status import Status
from betarank.stream.warm_up import warm_up


class Resources(NamedTuple):
    cluster: Cluster
    memory: Memory
    limit: Limit
    """The memory for cached threads. One partition at a time uses all of it."""


@contextmanager
def resources(settings: Settings) -> Iterator[Resources]:
    tune_allocator(settings.memory)
    preload([partial(warm_up, settings)])
    gc.freeze()  # The garbage collector needn't walk the libraries' objects again and again.
    memory = Memory(settings.memory, Status())
    with memory.limit(wake=lambda: None) as limit, kafka_faults("Run the same command again"):
        yield Resources(Cluster(settings), memory, limit)

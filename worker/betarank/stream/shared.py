"""What all the partitions of one worker use."""

from dataclasses import dataclass, field
from functools import cached_property

from betarank.kafka.cluster import Cluster
from betarank.kafka.topics import Topics
from betarank.store.database import Database
from betarank.stream.layout import Layout
from betarank.stream.memory import Memory
from betarank.stream.settling import ProgressWatcher
from betarank.stream.status import Status
from betarank.stream.store_jobs import StoreJobs
from betarank.stream.table import TableStore


@dataclass
class Worker:
    cluster: Cluster
    topics: Topics
    """As they were last seen. Partitions can be added to them while the worker runs."""
    layout: Layout
    database: Database
    table: TableStore
    memory: Memory
    status: Status
    tombstone_seconds: float
    """How long the changelog keeps a tombstone. A local store that is older may have missed one."""
    store_jobs: StoreJobs = field(default_factory=StoreJobs)

    @cached_property
    def progress(self) -> ProgressWatcher:
        return ProgressWatcher(self.cluster, self.topics, self.layout)

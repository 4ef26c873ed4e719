"""What a worker tells of itself, for metrics and health checks. Times are `time.monotonic()`."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from prometheus_client import Histogram


@dataclass
class PartitionStatus:
    role: str = "standby"
    """`standby`, `recovering` or `active`."""
    lag: int = 0
    """Records not yet read: of votes when active, else of the changelog."""
    unpublished_since: float | None = None
    """When the oldest change that is not yet in the rankings topic was applied."""
    unstored_since: float | None = None
    """When the oldest change that is not yet in SQL was applied."""
    sql_failing_since: float | None = None
    erasure_waiting_since: float | None = None
    """When the oldest erasure that waits for other partitions to catch up with it was taken in."""
    comments: int = 0
    voter_records: int = 0
    erasures_unfinished: int = 0
    bans_unfinished: int = 0
    state_bytes: int = 0
    """In memory."""
    store_bytes: int = 0


@dataclass
class Status:
    """Counters cover committed checkpoints only, since the process started."""

    votes: int = 0
    forwards: int = 0
    rejects: Counter[str] = field(default_factory=Counter)
    drops: Counter[str] = field(default_factory=Counter)
    """Votes that were in order but had no effect, for each `Drop`."""
    loads: int = 0
    """Stored threads that were brought into memory."""
    restarts: int = 0
    """Times that a partition started again after a transient fault."""
    checkpoint_seconds: Histogram = field(
        default_factory=lambda: Histogram(
            "betarank_checkpoint_seconds", "Time to rank, write and commit a checkpoint", registry=None
        )
    )
    loop_delay_seconds: Histogram = field(
        default_factory=lambda: Histogram(
            "betarank_loop_delay_seconds",
            "How late the event loop runs a timer",
            buckets=(0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
            registry=None,
        )
    )
    partition_count: int = 0
    """Of the state, whoever holds them."""
    partitions: dict[int, PartitionStatus] = field(default_factory=dict)
    assigned: bool = False
    """Whether the group has given this worker its partitions, which may be none."""
    recovered: bool = False
    """Whether all its partitions have been active or standbys at once, at some time since it started."""
    topics_failing_since: float | None = None
    group_failing_since: float | None = None
    readers_failing: Mapping[object, float] = field(default_factory=dict)
    """`Cluster.failing`."""
    beat: float = field(default_factory=time.monotonic)
    """When the worker's loop, and the slowest computation of a checkpoint, last moved."""

    @property
    def recovering(self) -> list[int]:
        return sorted(number for number, held in self.partitions.items() if held.role == "recovering")

    @property
    def kafka_failing_since(self) -> float | None:
        """The start of the longest failure that lasts: of the topic check, the group or any reader."""
        times = (self.topics_failing_since, self.group_failing_since, *self.readers_failing.values())
        return min((since for since in times if since is not None), default=None)

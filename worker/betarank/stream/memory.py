"""Sharing `--memory` among a worker's partitions."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from betarank.errors import Failure
from betarank.settings import Size
from betarank.state.cache import Limit
from betarank.stream.status import Status

# Bytes that the process takes with no state: the libraries, the kernels, HTTP and floods of junk.
FIXED_BYTES = 230 * 2**20
# Bytes of buffers for each partition that the worker holds: its fetches, its batches and its store's.
PARTITION_BYTES = 3 * 2**20
# The rest goes to the caches, and to checkpoints and SQL's rows on their way. These are their parts.
_CACHES, _CHECKPOINTS, _SQL = 0.62, 0.25, 0.05
# Bytes of memory that a checkpoint takes for each byte that it writes, and SQL for each row.
_CHECKPOINT_COPIES, _SQL_ROW_BYTES = 5, 250
# Rows in an SQL transaction, unless one thread has more. More would hold its locks for seconds.
SQL_ROWS_MAX = 100_000
# The part of the caches' memory that one thread, with its partition's erased voters, may need.
_LARGEST_PART = 0.6
# Seconds that a large thread waits for other partitions to make room. They may be waiting for Kafka.
_WAIT_SECONDS_MAX = 5


class Memory:
    """When the caches are full together, the one that has lasted longest is dropped."""

    def __init__(self, total: int, status: Status) -> None:
        self._total, self._status = total, status
        self._shares: list[Share] = []
        """The oldest cache first."""
        self._lock = threading.RLock()

    @property
    def cache_bytes(self) -> float:
        return self._free * _CACHES

    @property
    def checkpoint_bytes(self) -> int:
        """What one partition's checkpoint may write. The partitions with a backlog share the memory."""
        busy = sum(each.role != "standby" and each.lag > 0 for each in self._status.partitions.values())
        return int(self._free * _CHECKPOINTS / _CHECKPOINT_COPIES / max(busy, 1))

    @property
    def sql_rows(self) -> int:
        return min(SQL_ROWS_MAX, int(self._free * _SQL / _SQL_ROW_BYTES / max(len(self._shares), 1)))

    @contextmanager
    def share(self, wake: Callable[[], object]) -> Iterator["Share"]:
        """A partition's part. Any thread may call `wake`, to have the partition look at its `room`."""
        if self._free < FIXED_BYTES / 4:
            needed = Size(self._total - self._free + FIXED_BYTES // 2)
            raise Failure(
                f"this worker holds {len(self._status.partitions)} partitions, too many for --memory "
                f"{self._total}: give it {needed} or more, or start more workers"
            )
        share = Share(self, wake)
        with self._lock:
            self._shares.append(share)
        try:
            yield share
        finally:
            with self._lock:
                self._shares.remove(share)

    @property
    def _free(self) -> int:
        return self._total - FIXED_BYTES - PARTITION_BYTES * len(self._status.partitions)

    def _balance(self) -> int:
        """Ask for drops until what stays would fit. Returns what all hold now."""
        excess = sum(each.held for each in self._shares if not each.must_drop) - self.cache_bytes
        for each in self._shares:
            if excess > 0 and each.held > each.fixed and not each.must_drop:
                excess, each.must_drop = excess - each.held + each.fixed, True
                each.wake()
        return sum(each.held for each in self._shares)


class Share(Limit):
    def __init__(self, memory: Memory, wake: Callable[[], object]) -> None:
        self._memory, self.wake = memory, wake
        self.held = self.fixed = 0
        self.must_drop = False

    @property
    def share(self) -> float:
        return self._memory.cache_bytes / max(len(self._memory._shares), 1)

    def room(self, held: int) -> float:
        """A little more than is free, as the caches that must go are soon gone."""
        with self._memory._lock:
            self.held = held
            free = self._memory.cache_bytes * 17 / 16 - self._memory._balance()
            return -1 if self.must_drop else max(free, self.share / 8 - held)

    def reserve(self, needed: int, what: str) -> None:
        memory, deadline = self._memory, time.monotonic() + _WAIT_SECONDS_MAX
        if needed <= self.held + max(self.room(self.held), 0):
            self.held = needed
            return
        if needed > memory.cache_bytes * _LARGEST_PART:
            enough = memory._total - memory._free + needed * 1.25 / _LARGEST_PART / _CACHES
            raise Failure(
                f"--memory {memory._total} is too little for {what}. All of a thread's comments must fit, "
                f"with its partition's erased voters: start with --memory {Size(enough)} or more"
            )
        self.dropped(self.fixed)  # It is empty, so it goes last.
        while self.room(needed) < 0 and not self.must_drop and time.monotonic() < deadline:
            time.sleep(0.01)

    def dropped(self, held: int) -> None:
        with self._memory._lock:
            self.held, self.fixed, self.must_drop = held, held, False
            self._memory._shares.sort(key=lambda share: share is self)

"""Sharing `--memory` among a worker's partitions."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from betarank.errors import Failure
from betarank.settings import Size
from betarank.state.cache import Largest, Limit
from betarank.stream.allocator import release_free_memory
from betarank.stream.status import Status

# Bytes that the process takes with no state. It is about 150 MiB, and the rest is for fetches and HTTP.
FIXED_BYTES = 230 * 2**20
# Bytes of buffers for each partition that the worker holds: its batches, and what LMDB holds while it writes.
PARTITION_BYTES = 3 * 2**19
# Bytes that must be left after those.
_FREE_BYTES_MIN = 2**26
# The parts of what is left that go to the caches, to checkpoints, and to rows on their way to SQL. The rest
# is for the names of the threads that SQL lacks, and for loading.
_CACHES, _CHECKPOINTS, _SQL = 0.58, 0.24, 0.06
# Bytes of memory that a checkpoint takes for each byte that it writes, and SQL for each row.
_CHECKPOINT_COPIES, _SQL_ROW_BYTES = 3, 250
# Rows in an SQL transaction, unless one thread has more. More would hold its locks for seconds.
SQL_ROWS_MAX = 100_000
# The part of the caches' memory that one thread and the rosters may need together.
LARGEST_PART = 0.65
# Seconds that a large thread waits for other partitions to make room. They may be waiting for Kafka.
_WAIT_SECONDS_MAX = 5
# Bytes of a dropped cache from which it pays to hand free memory back to the system.
_RELEASED_BYTES_MIN = 2**23


class Memory:
    """When the partitions' caches are full together, the oldest is dropped. Any Python thread may call it."""

    def __init__(self, total: int, status: Status, database_bytes: int = 0) -> None:
        self._total, self._status, self._database_bytes = total, status, database_bytes
        self._limits: list[SharedLimit] = []
        """The oldest cache first."""
        self._lock, self._unused = threading.Lock(), 0.0

    @property
    def cache_bytes(self) -> float:
        return self._free * _CACHES

    @property
    def cache_bytes_each(self) -> float:
        return self.cache_bytes / max(len(self._limits), 1)

    @property
    def checkpoint_bytes(self) -> int:
        """What one partition's checkpoint may write.

        The partitions with a backlog share the checkpoints' memory, and half of what the caches leave unused.
        """
        busy = sum(each.role != "standby" and each.lag > 0 for each in self._status.partitions.values())
        return int((self._free * _CHECKPOINTS + max(self._unused, 0) / 2) / _CHECKPOINT_COPIES / max(busy, 1))

    @property
    def sql_rows(self) -> int:
        return min(SQL_ROWS_MAX, int(self._free * _SQL / _SQL_ROW_BYTES / max(len(self._limits), 1)))

    @contextmanager
    def limit(self, wake: Callable[[], object]) -> Iterator["SharedLimit"]:
        """A partition's limit. `wake` is called, from any Python thread, when it should drop its cache."""
        if self._free < _FREE_BYTES_MIN:
            raise Failure(
                f"--memory {self._total} is too little for {len(self._status.partitions)} partitions: add "
                f"workers, or start with --memory {Size(self._total - self._free + 2 * _FREE_BYTES_MIN)}"
            )
        limit = SharedLimit(self, wake)
        with self._lock:
            self._limits.append(limit)
        try:
            yield limit
        finally:
            with self._lock:
                self._limits.remove(limit)

    def balance(self) -> float:
        """Ask partitions to drop their caches until the rest would fit. Returns the bytes now free."""
        with self._lock:
            self._unused = self.cache_bytes - sum([each.held for each in self._limits])
            if self._unused < 0:
                self._ask_for_drops()
            return self._unused

    def put_last(self, limit: "SharedLimit") -> None:
        with self._lock:
            self._limits.sort(key=lambda each: each is limit)

    def refuse_too_large(self, largest: Largest) -> None:
        with self._lock:
            roster = sum(each.fixed for each in self._limits)
        if largest.nbytes + roster > self._free * _CACHES * LARGEST_PART:
            enough = self._total - self._free + 1.25 * (largest.nbytes + roster) / _CACHES / LARGEST_PART
            thread = f"thread {largest.thread.decode()!r}, which has {largest.comments:,} comments"
            what = thread if largest.nbytes > roster else "the erased and banned voters"
            raise Failure(
                f"--memory {self._total} is too little for {what}. One thread's comments and all erased "
                f"and banned voters must fit: start with --memory {Size(enough)} or more"
            )

    def _ask_for_drops(self) -> None:
        excess = -self._unused - sum(each.held - each.fixed for each in self._limits if each.must_drop)
        for each in self._limits:
            if excess > 0 and each.is_filled and not each.must_drop:
                excess, each.must_drop = excess - each.held + each.fixed, True
                each.wake()

    @property
    def _free(self) -> int:
        return (
            self._total - FIXED_BYTES - self._database_bytes - PARTITION_BYTES * len(self._status.partitions)
        )


class SharedLimit(Limit):
    def __init__(self, memory: Memory, wake: Callable[[], object]) -> None:
        super().__init__()
        self._memory, self.wake = memory, wake
        self.held, self.is_filled, self.must_drop = 0, False, False

    @property
    def share(self) -> float:
        return self._memory.cache_bytes_each

    def room(self, held: int) -> float:
        """It gives a little more than is free, since the caches that were asked to drop will soon be gone."""
        self.held = held
        free = self._memory.balance() + self._memory.cache_bytes / 16
        return -1 if self.must_drop else max(free, self.share / 8 + self.fixed - held)

    def reserve(self, needed: int, largest: Largest) -> None:
        self._memory.refuse_too_large(largest)
        deadline = time.monotonic() + _WAIT_SECONDS_MAX
        # If there is no room, this cache is empty, so it can only wait for the others to drop theirs.
        while self.room(needed) < 0 and not self.is_filled and time.monotonic() < deadline:
            time.sleep(0.01)
        if not self.is_filled:
            self._memory.put_last(self)
        self.is_filled = True

    def dropped(self) -> None:
        freed, self.held, self.is_filled, self.must_drop = self.held - self.fixed, self.fixed, False, False
        if freed > _RELEASED_BYTES_MIN:
            release_free_memory()

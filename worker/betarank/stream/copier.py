"""Keeping SQL a copy of one partition's committed state, beside the stream and never in its way."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from betarank.errors import Failure
from betarank.store.database import Database, Mark, MarkMoved, Unavailable
from betarank.stream.status import PartitionStatus
from betarank.threads.threads import Threads

log = logging.getLogger(__name__)

# Seconds between writes, at least. Rows that change again meanwhile are written once.
REST_SECONDS = 0.1
# Seconds between looks at the mark while idle, to notice an emptied or restored database.
LOOK_SECONDS = 5
RETRY_SECONDS = 1.0

T = TypeVar("T")

# Not asyncio's own threads: calls that wait on a frozen database or a zombie's lock would take them all.
_SQL_THREADS = ThreadPoolExecutor(thread_name_prefix="sql")


async def _in_sql_thread(call: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_SQL_THREADS, call, *arguments)


class Copier:
    def __init__(
        self,
        database: Database,
        prefix: str,
        partition: int,
        threads: Threads,
        committed: asyncio.Lock,
        status: PartitionStatus,
        on_ahead: Callable[[int], None],
    ) -> None:
        """Whoever holds `committed` sees only committed state. `on_ahead` hears of a mark beyond it."""
        self._database, self._prefix, self._partition = database, prefix, partition
        self._threads, self._committed, self._status, self._on_ahead = threads, committed, status, on_ahead
        self._written: Mark | None = None
        """The mark, if SQL lacks nothing but what `threads.unsent` names."""
        self._changed, self._stopping = asyncio.Event(), False

    def notify(self, applied_at: float) -> None:
        """A checkpoint has committed changes, the oldest of them from this time."""
        if self._threads.unsent:
            self._status.unstored_since = self._status.unstored_since or applied_at
            self._changed.set()

    def stop(self) -> None:
        """Let `run` return after one more try."""
        self._stopping = True
        self._changed.set()

    async def check_mark(self) -> None:
        """Look at the mark, if SQL answers soon. Later, our own checkpoints could hide that it was ahead."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(RETRY_SECONDS):
                found = await _in_sql_thread(self._database.mark, self._partition)
            if found:
                self._may_follow(found, Mark(self._threads.head.identity, self._threads.head.checkpoint))

    async def run(self) -> None:
        while True:
            last, start = self._stopping, time.monotonic()
            try:
                await self._copy()
            except MarkMoved:
                continue
            except Unavailable as error:
                if self._status.sql_failing_since is None:
                    self._status.sql_failing_since = start
                    log.warning(
                        "partition %d: SQL fails, and will catch up later: %s", self._partition, error
                    )
                pause, look = RETRY_SECONDS, 0
            else:
                if self._status.sql_failing_since is not None:
                    self._status.sql_failing_since = None
                    log.info("partition %d: SQL has caught up", self._partition)
                pause, look = REST_SECONDS, LOOK_SECONDS
            if last:
                return
            # Under a backlog, rest twice as long as the write took: its rows are about to change again.
            until = time.monotonic() + min(2 * (time.monotonic() - start), LOOK_SECONDS)
            await asyncio.sleep(0 if self._stopping else pause)
            while self._status.lag and time.monotonic() < until and not self._stopping:
                await asyncio.sleep(REST_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(look):
                    await self._changed.wait()

    async def _copy(self) -> None:
        threads, since = self._threads, self._written
        self._written = None  # Until this has worked.
        if self._status.sql_failing_since is not None:
            await _in_sql_thread(self._database.open, self._prefix)
        in_step = since is not None
        if not in_step or not threads.unsent:
            found = await _in_sql_thread(self._database.mark, self._partition)
            in_step, since = in_step and found == since, found
            if found is None:  # It may have been emptied, and another prefix may have taken it since.
                await _in_sql_thread(self._database.open, self._prefix)
        async with self._committed:
            to = Mark(threads.head.identity, threads.head.checkpoint)
            if since and not self._may_follow(since, to):
                return
            self._changed.clear()
            if in_step and not threads.unsent:
                self._written = since
                return
            rows = threads.take_rows(None if in_step else since.checkpoint if since else -1)
        taken_at = time.monotonic()
        await _in_sql_thread(self._database.write, self._partition, since, to, threads.method, rows)
        self._written, self._status.unstored_since = to, taken_at if threads.unsent else None

    def _may_follow(self, found: Mark, ours: Mark) -> bool:
        if found.identity != ours.identity:
            raise Failure(
                f"the database holds partition {self._partition} of other topics named {self._prefix!r}, "
                "from another cluster or since deleted: give this worker an empty database to fill"
            )
        if found.checkpoint > ours.checkpoint:
            self._on_ahead(found.checkpoint)
        return found.checkpoint <= ours.checkpoint

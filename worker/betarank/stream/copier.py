"""Keeping SQL a copy of one partition's committed state, beside the stream and never in its way."""

import asyncio
import logging
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, TypeVar

from betarank.errors import Failure
from betarank.order.methods import Method
from betarank.state.partition import PartitionState
from betarank.state.sql_rows import Rows
from betarank.store.database import Database, Mark, MarkMoved, Unavailable
from betarank.stream.layout import Layout
from betarank.stream.memory import Memory
from betarank.stream.solo import Solo
from betarank.stream.status import PartitionStatus

log = logging.getLogger(__name__)

# Seconds between writes, at least. Rows that change again meanwhile are written once.
REST_SECONDS = 0.1
# Seconds between looks at the mark while idle, to notice an emptied or restored database.
LOOK_SECONDS = 5
# Seconds that a new owner waits for its first look at the mark.
FIRST_LOOK_SECONDS = 1.0
# Seconds before the first retry. The wait then doubles, up to one of the next two limits.
RETRY_SECONDS_MIN = 0.25
# The longest wait while SQL is away or refuses every write, which costs only a few small queries to find out.
RETRY_SECONDS_MAX = 4
# The longest wait after SQL has refused the rows themselves, as each try leaves it dead rows and WAL.
RESEND_SECONDS_MAX = 30
# Different causes logged in one outage. The first is often just a dropped connection, and not what lasts.
LOGGED_CAUSES_MAX = 3

T = TypeVar("T")

# Not asyncio's own threads: calls that wait on a frozen database or a zombie's lock would take them all.
_SQL_THREADS = ThreadPoolExecutor(thread_name_prefix="sql")


async def _in_sql_thread(call: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_SQL_THREADS, call, *arguments)


async def _wait(event: asyncio.Event, seconds_max: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds_max):
            await event.wait()


def _clear_frames(error: BaseException | None) -> None:
    """The driver's errors are in cycles with frames that hold rows, and an idle worker seldom collects."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


class _Write(NamedTuple):
    since: Mark | None
    to: Mark
    rows: Rows


class _Goal(NamedTuple):
    """Once SQL has reached this checkpoint, it lacks nothing from before this time."""

    checkpoint: int
    time: float


class Copier:
    def __init__(
        self,
        database: Database,
        prefix: str,
        partition: int,
        layout: Layout,
        state: PartitionState,
        memory: Memory,
        solo: Solo,
        committed: asyncio.Lock,
        status: PartitionStatus,
        on_ahead: Callable[[int], None],
    ) -> None:
        """Whoever holds `committed` sees only committed state. `on_ahead` hears of a mark beyond it."""
        self._database, self._prefix, self._partition, self._layout = database, prefix, partition, layout
        self._state, self._memory, self._committed = state, memory, committed
        self._solo, self._status, self._on_ahead = solo, status, on_ahead
        self._written: Mark | None = None
        """SQL, if it is at this mark, lacks nothing but what `state.unsent` names."""
        self._unconfirmed: _Write | None = None
        """A write that may or may not have committed. Its rows are no longer in `state.unsent`."""
        self._in_step = False
        """Whether the last try left SQL at `_written`, so that the next needn't ask."""
        self._was_cut_short = False
        """Whether the last write left rows for another."""
        self._goal: _Goal | None = None
        self._retry_seconds_max: float = RETRY_SECONDS_MAX
        self._logged_causes: set[str] = set()
        self._changed, self._stopping = asyncio.Event(), asyncio.Event()

    def notify(self, applied_at: float) -> None:
        """A checkpoint has committed changes, the oldest of them from this time."""
        if self._state.unsent:
            self._status.unstored_since = self._status.unstored_since or applied_at
            self._changed.set()

    def stop(self) -> None:
        """Let `run` return once SQL has everything, or after one more fault."""
        self._stopping.set()
        self._changed.set()

    async def check_mark(self) -> None:
        """Look at the mark, if SQL answers soon. Later, our own checkpoints could hide that it was ahead."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(FIRST_LOOK_SECONDS):
                if not self._database.has_opened:
                    await _in_sql_thread(self._database.open, self._prefix)
                found = await _in_sql_thread(self._database.mark, self._partition)
            if found:
                self._may_follow(found)

    async def run(self) -> None:
        retry_seconds = RETRY_SECONDS_MIN
        while True:
            last, start = self._stopping.is_set(), time.monotonic()
            try:
                await self._copy()
            except MarkMoved:
                continue
            except Unavailable as error:
                self._note_fault(str(error), start)
                _clear_frames(error)
            else:
                self._note_success()
            has_more = self._in_step and bool(self._state.unsent) and self._was_cut_short
            if last and not has_more:
                return
            if has_more and not self._status.lag:
                continue
            if self._status.sql_failing_since is None:
                retry_seconds = RETRY_SECONDS_MIN
                await self._rest(time.monotonic() - start)
            else:
                await _wait(self._stopping, retry_seconds)
                retry_seconds = min(2 * retry_seconds, self._retry_seconds_max)

    def _note_fault(self, cause: str, start: float) -> None:
        if self._status.sql_failing_since is None:
            self._status.sql_failing_since, self._logged_causes = start, {cause}
            log.warning("partition %d: SQL fails, and will catch up later: %s", self._partition, cause)
        elif cause not in self._logged_causes and len(self._logged_causes) < LOGGED_CAUSES_MAX:
            self._logged_causes.add(cause)
            log.info("partition %d: the cause is now %s", self._partition, cause)

    def _note_success(self) -> None:
        if self._status.sql_failing_since is not None:
            self._status.sql_failing_since = None
            log.info("partition %d: SQL has caught up", self._partition)

    async def _rest(self, copy_seconds: float) -> None:
        # Under a backlog, rest twice as long as the write took: its rows are about to change again.
        until = time.monotonic() + min(2 * copy_seconds, LOOK_SECONDS)
        await _wait(self._stopping, REST_SECONDS)
        while self._status.lag and time.monotonic() < until and not self._stopping.is_set():
            await _wait(self._stopping, REST_SECONDS)
        if not self._stopping.is_set():
            await _wait(self._changed, LOOK_SECONDS)

    async def _copy(self) -> None:
        head, unsent, in_step = self._state.head, self._state.unsent, self._in_step
        self._in_step, self._retry_seconds_max = False, RETRY_SECONDS_MAX  # Until this has worked.
        if in_step and not unsent:
            in_step = await _in_sql_thread(self._database.mark, self._partition) == self._written
        since = self._written if in_step else await self._find_mark()
        if (since.latest if since else 0) < self._layout.moved and (not since or self._may_follow(since)):
            await _in_sql_thread(self._database.outdate_marks, self._layout.moved, self._layout.partitions)
            since = await self._find_mark()
        async with self._committed:
            if since and not self._may_follow(since):
                return
            if since is None or since != self._written:
                unsent.resume(since.checkpoint if since else 0)
                self._written = since
            if not unsent:
                self._changed.clear()
                self._in_step, self._goal, self._status.unstored_since = True, None, None
                return
            self._status.unstored_since = self._status.unstored_since or time.monotonic()
            # Not in an SQL thread: the votes are waiting, and all of those may be stuck.
            rows = await self._solo.run(unsent.threads_to_read, unsent.take, self._memory.sql_rows)
            to = Mark(head.identity, unsent.complete, head.checkpoint, since.writes + 1 if since else 1)
            self._was_cut_short = bool(unsent)
            if not (self._goal and unsent):
                self._goal = _Goal(head.checkpoint, time.monotonic())
            (self._changed.set if unsent else self._changed.clear)()
        await self._write(_Write(since, to, rows))
        self._in_step = True

    async def _find_mark(self) -> Mark | None:
        """Ask SQL where it is, and finish the write that a fault interrupted if SQL is where that left it."""
        await _in_sql_thread(self._database.open, self._prefix)  # It may have been emptied or replaced.
        found = await _in_sql_thread(self._database.mark_for_writing, self._partition)
        if write := self._unconfirmed:
            if found == write.since:
                await self._write(write)
                return write.to
            if found == write.to:  # Only the answer to the commit was lost.
                self._confirm(write)
            self._unconfirmed = None
        return found

    async def _write(self, write: _Write) -> None:
        self._written, self._unconfirmed, self._retry_seconds_max = None, write, RESEND_SECONDS_MAX
        method = Method(self._state.head.method, self._state.head.prior)
        where = self._partition, self._layout.partitions
        await _in_sql_thread(self._database.write, *where, write.since, write.to, method, write.rows)
        self._confirm(write)

    def _confirm(self, write: _Write) -> None:
        self._written, self._unconfirmed = write.to, None
        if self._goal and write.to.checkpoint >= self._goal.checkpoint:
            self._status.unstored_since = self._goal.time if self._state.unsent else None
            self._goal = None

    def _may_follow(self, found: Mark) -> bool:
        ours, newest = self._state.head, found.latest
        if found.identity != ours.identity:
            raise Failure(
                f"the database holds partition {self._partition} of other topics named {self._prefix!r}, "
                "from another cluster or since deleted: give this worker an empty database to fill"
            )
        if newest > ours.checkpoint:
            self._on_ahead(newest)
        return newest <= ours.checkpoint

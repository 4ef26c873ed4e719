"""Copying one partition's committed state to SQL. Votes never wait for SQL, even if it is down.

SQL has a mark for each partition, which says what checkpoint it has reached. Each transaction writes some
rows and moves the mark, and fails if it finds a mark that it did not expect.
"""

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
from betarank.state.sql_rows import Rows
from betarank.store.database import Database, Mark, MarkMoved, Unavailable
from betarank.stream.committed import Abandoned, CommittedState
from betarank.stream.layout import Layout
from betarank.stream.memory import Memory
from betarank.stream.status import PartitionStatus
from betarank.stream.store_jobs import StoreJobs

log = logging.getLogger(__name__)

# Seconds between writes at a steady rate. Rows that change again meanwhile are written once.
REST_SECONDS = 0.25
# Seconds between looks at whether a backlog has ended.
_BACKLOG_LOOK_SECONDS = 0.05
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

# Not asyncio's own executor: calls that wait for a frozen database, or for a lock, would fill it.
_SQL_EXECUTOR = ThreadPoolExecutor(thread_name_prefix="sql")


async def _in_sql_executor(call: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_SQL_EXECUTOR, call, *arguments)


async def _wait(event: asyncio.Event, seconds_max: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds_max):
            await event.wait()


def _clear_frames(error: BaseException | None) -> None:
    """The driver's errors are in cycles with frames that hold rows, and an idle worker seldom collects."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


class Target(NamedTuple):
    """Where one partition's rows go."""

    database: Database
    prefix: str
    partition: int
    layout: Layout


class _Write(NamedTuple):
    since: Mark | None
    to: Mark
    rows: Rows


class _Goal(NamedTuple):
    """Once SQL has reached this checkpoint, it lacks no change from before this time."""

    checkpoint: int
    time: float


class _Outage:
    """Failed tries in a row: what to log of them, and how long to wait before the next."""

    def __init__(self, partition: int, cause: str) -> None:
        self._partition, self._logged_causes, self._seconds = partition, {cause}, RETRY_SECONDS_MIN / 2
        log.warning("partition %d: SQL fails, and will catch up later: %s", partition, cause)

    def note(self, cause: str) -> None:
        if cause not in self._logged_causes and len(self._logged_causes) < LOGGED_CAUSES_MAX:
            self._logged_causes.add(cause)
            log.info("partition %d: the cause is now %s", self._partition, cause)

    def next_wait(self, seconds_max: float) -> float:
        self._seconds = min(2 * self._seconds, seconds_max)
        return self._seconds


class Copier:
    def __init__(
        self,
        target: Target,
        committed: CommittedState,
        memory: Memory,
        jobs: StoreJobs,
        status: PartitionStatus,
    ) -> None:
        """It only reports to `status`."""
        self._database, self._prefix, self._partition, self._layout = target
        self._committed, self._memory, self._jobs, self._status = committed, memory, jobs, status
        self._written: Mark | None = None
        """If SQL is at this mark, it lacks only the changes that the state lists as unsent."""
        self._unconfirmed: _Write | None = None
        """A write that may or may not have committed. The state no longer lists its rows as unsent."""
        self._in_step = False
        """Whether the last try left SQL at `_written`, so that the next need not read the mark."""
        self._was_cut_short = False
        """Whether the last write had no room for some rows."""
        self._was_sending_rows = False
        """Whether the last try got as far as sending rows."""
        self._goal: _Goal | None = None
        self._stopping = asyncio.Event()

    def stop(self) -> None:
        """Let `run` return once SQL has everything, or after one more fault."""
        self._stopping.set()
        self._committed.changed.set()

    async def check_mark(self) -> None:
        """Read the mark, if SQL answers soon. Later, our own checkpoints could hide that it was ahead."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(FIRST_LOOK_SECONDS):
                if not self._database.has_opened:
                    await _in_sql_executor(self._database.open, self._prefix)
                found = await _in_sql_executor(self._database.mark, self._partition)
            if found:
                self._may_follow(found)

    async def run(self) -> None:
        outage: _Outage | None = None
        while True:
            is_last, start = self._stopping.is_set(), time.monotonic()
            try:
                await self._copy()
            except MarkMoved:
                continue
            except Abandoned:
                return
            except Unavailable as error:
                outage = outage or _Outage(self._partition, str(error))
                outage.note(str(error))
                self._status.sql_failing_since = self._status.sql_failing_since or start
                _clear_frames(error)
            else:
                if outage:
                    log.info("partition %d: SQL has caught up", self._partition)
                outage = self._status.sql_failing_since = None
            has_more = self._in_step and self._was_cut_short and self._committed.has_unsent
            if is_last and not has_more:
                return
            if outage:
                longest = RESEND_SECONDS_MAX if self._was_sending_rows else RETRY_SECONDS_MAX
                await _wait(self._stopping, outage.next_wait(longest))
            elif self._committed.has_backlog or not has_more:
                await self._rest(time.monotonic() - start)

    async def _rest(self, copy_seconds: float) -> None:
        # Under a backlog, rest twice as long as the write took: its rows are about to change again.
        until = time.monotonic() + min(2 * copy_seconds, LOOK_SECONDS)
        if not self._committed.has_backlog:
            await _wait(self._stopping, REST_SECONDS)
        while self._committed.has_backlog and time.monotonic() < until and not self._stopping.is_set():
            await _wait(self._stopping, _BACKLOG_LOOK_SECONDS)
        if not self._stopping.is_set():
            await _wait(self._committed.changed, LOOK_SECONDS)

    async def _copy(self) -> None:
        """Bring SQL one transaction nearer to the state."""
        since = await self._present_mark()
        async with self._committed.reading() as state:
            head, unsent, changed = state.head, state.unsent, self._committed.changed
            if since and not self._may_follow(since):
                return
            if since is None or since != self._written:
                unsent.resume(since.checkpoint if since else 0)
                self._written = since
            if not unsent:
                changed.clear()
                self._in_step, self._goal, self._status.unstored_since = True, None, None
                return
            self._status.unstored_since = self._status.unstored_since or time.monotonic()
            # Not in SQL's executor: the votes are waiting for this, and a frozen database can fill that one.
            rows = await self._jobs.run(unsent.threads_to_read, unsent.take, self._memory.sql_rows)
            to = Mark(head.identity, unsent.complete, head.checkpoint, since.writes + 1 if since else 1)
            self._was_cut_short = bool(unsent)
            if not (self._goal and unsent):
                self._goal = _Goal(head.checkpoint, time.monotonic())
            (changed.set if unsent else changed.clear)()
        await self._write(_Write(since, to, rows))
        self._in_step = True

    async def _present_mark(self) -> Mark | None:
        """Where SQL is. While we write without a fault we know that, and each write checks it again."""
        in_step, self._in_step, self._was_sending_rows = self._in_step, False, False
        if in_step and not self._committed.has_unsent:
            in_step = await _in_sql_executor(self._database.mark, self._partition) == self._written
        mark, moved = self._written if in_step else await self._find_mark(), self._layout.moved
        if (mark.latest if mark else 0) < moved and (not mark or self._may_follow(mark)):
            # SQL is from before a resize or a restore, so its rows may belong to other partitions now.
            await _in_sql_executor(self._database.outdate_marks, moved, self._layout.partitions)
            return await self._find_mark()
        return mark

    async def _find_mark(self) -> Mark | None:
        """Read the mark, and finish the write that a fault interrupted if SQL is where that left it."""
        await _in_sql_executor(self._database.open, self._prefix)  # It may have been emptied or replaced.
        found = await _in_sql_executor(self._database.mark_for_writing, self._partition)
        if write := self._unconfirmed:
            if found == write.since:
                await self._write(write)
                return write.to
            if found == write.to:  # Only the answer to the commit was lost.
                self._confirm(write)
            self._unconfirmed = None
        return found

    async def _write(self, write: _Write) -> None:
        self._written, self._unconfirmed, self._was_sending_rows = None, write, True
        method = Method(self._committed.head.method, self._committed.head.prior)
        where = self._partition, self._layout.partitions
        await _in_sql_executor(self._database.write, *where, write.since, write.to, method, write.rows)
        self._confirm(write)

    def _confirm(self, write: _Write) -> None:
        self._written, self._unconfirmed = write.to, None
        if self._goal and write.to.checkpoint >= self._goal.checkpoint:
            self._status.unstored_since = self._goal.time if self._committed.has_unsent else None
            self._goal = None

    def _may_follow(self, found: Mark) -> bool:
        """Whether SQL holds an earlier checkpoint of this very state, or the present one."""
        ours, newest = self._committed.head, found.latest
        if found.identity != ours.identity:
            raise Failure(
                f"the database holds partition {self._partition} of other topics named {self._prefix!r}, "
                "from another cluster or since deleted: give this worker an empty database to fill"
            )
        if newest > ours.checkpoint:
            self._committed.report_sql_ahead(newest)
        return newest <= ours.checkpoint

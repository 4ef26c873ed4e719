"""Running the work that reads or writes a local store in an executor, so that a slow disk stalls no other.

LMDB releases the GIL for every record. If another Python thread wants the GIL meanwhile, each record costs a
context switch, which takes ten times as long as reading it. So a large job runs alone: the partitions stop
decoding votes until it is done.

At a steady rate, handing each small checkpoint to an executor and back costs a quarter of the worker's CPU
time. So those run in the event loop for as long as they have all been quick.
"""

import asyncio
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Seconds that the others wait for one job. A longer one, or one that waits for the disk, goes on beside them.
ALONE_SECONDS_MAX = 0.5
# Records from which a job runs alone. One with fewer may still take long, but in kernels that need no GIL.
_RECORDS_MIN = 1000
# Seconds within which a job is quick, and how many in a row must have been before one runs in the event loop.
QUICK_SECONDS, QUICK_JOBS_MIN = 0.01, 50


class StoreJobs:
    def __init__(self) -> None:
        self._lock, self._quick_in_a_row = asyncio.Lock(), 0

    async def run_routine(self, records: int, job: Callable[[], T]) -> T:
        """As `run`, for a job that is like those before it: a checkpoint with no background work."""

        def timed() -> T:
            start, result = time.monotonic(), job()
            is_quick = time.monotonic() - start < QUICK_SECONDS
            self._quick_in_a_row = self._quick_in_a_row + 1 if is_quick else 0
            return result

        if records < _RECORDS_MIN and self._quick_in_a_row >= QUICK_JOBS_MIN:
            return timed()
        return await self.run(records, timed)

    async def run(self, records: int, job: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
        """Run a job that reads or writes about so many records."""
        if records < _RECORDS_MIN:
            return await asyncio.to_thread(job, *arguments, **options)
        async with self._lock:
            running = asyncio.create_task(asyncio.to_thread(job, *arguments, **options))
            try:
                await asyncio.wait([running], timeout=ALONE_SECONDS_MAX)
            except asyncio.CancelledError:
                running.cancel()
                raise
        return await running

    async def wait(self) -> None:
        """Wait until the large jobs that have been asked for are done."""
        async with self._lock:
            pass

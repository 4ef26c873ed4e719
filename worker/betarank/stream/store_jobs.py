"""Running the work that reads or writes a local store in an executor, so that a slow disk stalls no other.

LMDB releases the GIL for every record. If another Python thread wants the GIL meanwhile, each record costs a
context switch, which takes ten times as long as reading it. So a large job runs alone: the partitions stop
decoding votes until it is done.
"""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Seconds that the others wait for one job. A longer one, or one that waits for the disk, goes on beside them.
ALONE_SECONDS_MAX = 0.5
# Records from which a job runs alone. One with fewer may still take long, but in kernels that need no GIL.
_RECORDS_MIN = 1000


class StoreJobs:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()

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

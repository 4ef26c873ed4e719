"""Running the work that uses a local store in a thread, while the rest of the worker's work waits.

LMDB lets go of the GIL for every record. If another thread wants it, each record then costs a switch of
threads, which takes ten times as long as reading the record.
"""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Seconds that the others wait for one job. A longer one, or one that waits for the disk, goes on beside them.
SOLO_SECONDS_MAX = 0.5
# Records from which a job runs alone. One with fewer may still take long, in kernels that need no GIL.
_RECORDS_MIN = 1000


class Solo:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def run(self, records: int, job: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
        """The job reads or writes about so many records."""
        if records < _RECORDS_MIN:
            return await asyncio.to_thread(job, *arguments, **options)
        async with self._lock:
            running = asyncio.create_task(asyncio.to_thread(job, *arguments, **options))
            try:
                await asyncio.wait([running], timeout=SOLO_SECONDS_MAX)
            except asyncio.CancelledError:
                running.cancel()
                raise
        return await running

    async def wait(self) -> None:
        """Until the jobs that have been asked for are done."""
        async with self._lock:
            pass

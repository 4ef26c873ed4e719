"""Sharing the event loop between partitions that all have work."""

import asyncio
import time

# Seconds for which one task may take step after step. Switching sooner would waste the CPU's cache.
TIME_SLICE_SECONDS = 0.015


class Scheduler:
    """Round-robin scheduling: only one busy task runs in each iteration of the event loop.

    Otherwise each iteration would hold a step of every busy partition. A quiet partition's commit takes
    dozens of iterations, and would wait for all those steps in each of them.
    """

    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._holder, self._ends = 0, 0.0

    async def wait(self) -> None:
        """Call it before each step of work. It returns at once while the caller's time slice lasts."""
        task = id(asyncio.current_task())
        if task != self._holder or time.monotonic() > self._ends:
            async with self._queue:
                await asyncio.sleep(0)
            self._holder, self._ends = task, time.monotonic() + TIME_SLICE_SECONDS

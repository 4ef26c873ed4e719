"""Sharing the event loop between partitions that all have work."""

import asyncio
import time

# Seconds for which a task may take one step after another, while its tables are in the CPU's cache.
TIME_SLICE_SECONDS = 0.015


class Scheduler:
    """Lets one task do its work in each round of the loop, in the order of asking.

    Otherwise each round would hold a step of every busy partition, and a quiet partition, whose commit
    takes dozens of rounds, would wait for all of them.
    """

    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._holder, self._ends = 0, 0.0

    async def wait(self) -> None:
        """Call it before each step of work."""
        task = id(asyncio.current_task())
        if task != self._holder or time.monotonic() > self._ends:
            async with self._queue:
                await asyncio.sleep(0)
            self._holder, self._ends = task, time.monotonic() + TIME_SLICE_SECONDS

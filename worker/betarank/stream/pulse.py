"""Measuring whether the worker moves: its event loop's delays, stuck checkpoints and its first recovery."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NoReturn, TypeVar

from betarank.stream.status import Status

T = TypeVar("T")

# Seconds between samples. A sample can miss this much of a delay, and each wakes an idle worker.
SAMPLE_SECONDS = 0.05


class _Executor(ThreadPoolExecutor):
    """It knows when each of its unfinished jobs was submitted."""

    def __init__(self) -> None:
        super().__init__(thread_name_prefix="asyncio")
        self.submitted_at: dict[Future[Any], float] = {}

    def submit(self, job: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        future = super().submit(job, *arguments, **options)
        self.submitted_at[future] = time.monotonic()
        future.add_done_callback(self.submitted_at.pop)
        return future


async def take_pulse(status: Status) -> NoReturn:
    """Keep `status.beat` fresh, unless a checkpoint has been computing for long.

    One that is waiting for Kafka doesn't count, since restarting the worker would not help it.
    """
    asyncio.get_running_loop().set_default_executor(executor := _Executor())
    while True:
        due = time.monotonic() + SAMPLE_SECONDS
        await asyncio.sleep(SAMPLE_SECONDS)
        now = time.monotonic()
        status.loop_delay_seconds.observe(max(now - due, 0))
        computing_since = min(executor.submitted_at.copy().values(), default=now)
        unpublished = (partition.unpublished_since or now for partition in status.partitions.values())
        status.beat = max(computing_since, min(unpublished, default=now))
        status.recovered = status.recovered or (status.assigned and not status.recovering)

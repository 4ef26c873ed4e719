"""An executor that answers requests, so that the event loop never waits for SQL."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic, TypeVar

from aiohttp import web

# Requests that may wait in one pool. Beyond them a refusal serves the caller better than a late answer.
WAITING_MAX = 256

Job = TypeVar("Job")
Result = TypeVar("Result")


class Pool(Generic[Job, Result]):
    """A Python thread that comes free takes the jobs that are waiting, up to `batch_max`, as one batch.

    No job waits for a batch to fill, and none joins a batch that has begun.
    """

    def __init__(
        self,
        work: Callable[[list[Job]], Sequence[Result | Exception]],
        batches_at_once: int,
        batch_max: int = 1,
    ) -> None:
        """`work` gives an outcome for each job. If it raises, all the jobs of its batch fail."""
        self._work, self._idle, self._batch_max = work, batches_at_once, batch_max
        self._executor = ThreadPoolExecutor(batches_at_once, "betarank-web")
        self._queue: deque[tuple[Job, asyncio.Future[Result | BaseException]]] = deque()
        self._unanswered = 0

    async def run(self, job: Job) -> Result:
        if self._unanswered >= WAITING_MAX:
            raise web.HTTPServiceUnavailable(text="too many requests are waiting; try again")
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_soon(self._start)  # By then, the other requests that arrived with this one are queued.
        self._queue.append((job, future := loop.create_future()))
        self._unanswered += 1
        try:
            outcome: Result | BaseException = await future
        finally:
            self._unanswered -= 1
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def _start(self) -> None:
        while self._queue and self._idle:
            batch = [self._queue.popleft() for _ in range(min(len(self._queue), self._batch_max))]
            self._idle -= 1
            jobs, futures = map(list, zip(*batch, strict=True))
            running = asyncio.get_running_loop().run_in_executor(self._executor, self._work, jobs)
            running.add_done_callback(partial(self._finish, futures))

    def _finish(
        self,
        futures: list["asyncio.Future[Result | BaseException]"],
        done: "asyncio.Future[Sequence[Result | Exception]]",
    ) -> None:
        self._idle += 1
        error = done.exception()
        for future, outcome in zip(futures, [error] * len(futures) if error else done.result(), strict=True):
            if not future.cancelled():
                future.set_result(outcome)
        asyncio.get_running_loop().call_soon(self._start)

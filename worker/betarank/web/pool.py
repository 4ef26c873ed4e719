"""Threads that answer requests, so that the event loop never waits for SQL."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from aiohttp import web

# Requests that may wait in one pool. Beyond them a refusal serves the caller better than a late answer.
WAITING_MAX = 256

Result = TypeVar("Result")


class Pool:
    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "betarank-web")
        self._waiting = 0

    async def run(self, job: Callable[[], Result]) -> Result:
        if self._waiting >= WAITING_MAX:
            raise web.HTTPServiceUnavailable(text="too many requests are waiting; try again")
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, job)
        finally:
            self._waiting -= 1

"""Small checkpoints run in the event loop only while they are quick."""

import asyncio
import threading
from types import SimpleNamespace

from betarank.stream import store_jobs


def test_one_slow_job_sends_the_next_ones_back_to_the_executor(monkeypatch):
    clock, jobs = SimpleNamespace(now=0), store_jobs.StoreJobs()
    monkeypatch.setattr(store_jobs, "time", SimpleNamespace(monotonic=lambda: clock.now))

    async def is_in_the_loop(seconds=0, records=1):
        def job():
            clock.now += seconds
            return threading.current_thread() is threading.main_thread()

        return await jobs.run_routine(records, job)

    async def run():
        for _ in range(2):
            assert not any([await is_in_the_loop() for _ in range(store_jobs.QUICK_JOBS_MIN)])
            assert not await is_in_the_loop(records=10**4)
            assert await is_in_the_loop(seconds=1)

    asyncio.run(run())

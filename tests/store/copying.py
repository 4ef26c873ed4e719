"""A partition's real state, copier and database, with no broker."""

import asyncio
import threading
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from betarank.store import database
from betarank.stream import copier
from betarank.stream.memory import Memory
from betarank.stream.status import PartitionStatus, Status
from tests.integration.site import eventually
from tests.state.driver import Driver


class Copying(ExitStack):
    """Runs the copier on an event loop in another thread, with short waits between retries.

    `taken` and `written` hold the comments in each set of rows built and in each write tried, and `faults`
    the transient faults.
    """

    def __init__(self, url):
        super().__init__()
        self.driver, self.status, self.database = Driver(), PartitionStatus(), database.Database(url)
        self.taken, self.written, self.faults = [], [], []
        self.loop, self._committed = asyncio.new_event_loop(), asyncio.Lock()
        self._copier = copier.Copier(
            self.database,
            "site",
            0,
            self.driver.state,
            Memory(2**30, Status()),
            self._committed,
            self.status,
            None,
        )

    def __enter__(self):
        self._watch()
        self.enter_context(patch.multiple(copier, RETRY_SECONDS_MAX=0.05, RESEND_SECONDS_MAX=0.05))
        self.callback(self.database.close)
        self.callback(self.loop.close)
        self.driver.checkpoint()
        thread = threading.Thread(target=self.loop.run_forever)
        thread.start()
        self.callback(thread.join)
        self.callback(self.loop.call_soon_threadsafe, self.loop.stop)
        self.running = asyncio.run_coroutine_threadsafe(self._copier.run(), self.loop)
        self.callback(self.running.exception)
        self.callback(self.loop.call_soon_threadsafe, self._copier.stop)
        eventually(lambda: self.written or self.running.done())
        self.catch_up()
        self.taken.clear()
        self.written.clear()
        return self

    def commit(self, events):
        """As a lease does."""

        async def checkpoint():
            async with self._committed:
                self.driver.apply(events)
                self.driver.checkpoint()
            self._copier.notify(1)

        asyncio.run_coroutine_threadsafe(checkpoint(), self.loop).result()

    def catch_up(self):
        def caught_up():
            if self.running.done():
                self.running.result()
            return not (self.status.unstored_since or self.status.sql_failing_since)

        eventually(caught_up)

    def _watch(self):
        take_rows, write, transaction = (
            self.driver.state.unsent.take,
            self.database.write,
            database.transaction,
        )

        def counted_take(*arguments):
            rows = take_rows(*arguments)
            self.taken.append(len(rows.comments.up))
            return rows

        def counted_write(*arguments):
            try:
                write(*arguments)
            finally:
                self.written.append(len(arguments[-1].comments.up))

        @contextmanager
        def noted_transaction(engine):
            try:
                with transaction(engine) as connection:
                    yield connection
            except database.Unavailable as fault:
                self.faults.append(str(fault))
                raise

        self.driver.state.unsent.take, self.database.write = counted_take, counted_write
        self.enter_context(patch.object(database, "transaction", noted_transaction))

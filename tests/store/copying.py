"""A partition's real state, copier and database, with no broker."""

import asyncio
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from betarank.store import database
from betarank.stream import copier
from betarank.stream.committed import CommittedState
from betarank.stream.layout import Layout
from betarank.stream.memory import SQL_ROWS_MAX
from betarank.stream.status import PartitionStatus
from betarank.stream.store_jobs import StoreJobs
from tests.integration.site import eventually
from tests.state.driver import Driver
from tests.store.rows import sql


class Copying(ExitStack):
    """Runs the copier on an event loop in another thread, with short waits between retries.

    `taken` and `written` hold the comments in each set of rows built and in each write tried, and `faults`
    the transient faults.
    """

    def __init__(self, url, driver=None, rows_max=SQL_ROWS_MAX, after_write=lambda: None):
        """With a `driver`, it takes over that state. `after_write` runs between two transactions."""
        super().__init__()
        self.driver, self._is_new, self.after_write = driver or Driver(), not driver, after_write
        self.status, self.database = PartitionStatus(), database.Database(url)
        self.taken, self.written, self.faults = [], [], []
        self.loop, self.owner_woken = asyncio.new_event_loop(), asyncio.Event()
        self.committed = CommittedState(self.driver.state, self.owner_woken)
        target, memory = (
            copier.Target(self.database, "site", 0, Layout(1, 1)),
            SimpleNamespace(sql_rows=rows_max),
        )
        self._copier = copier.Copier(target, self.committed, memory, StoreJobs(), self.status)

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
        if self._is_new:
            self.catch_up()
            self.taken.clear()
            self.written.clear()
        return self

    def commit(self, events, fault=None):
        """As a lease does."""

        async def checkpoint():
            async with self.committed.changing():
                self.driver.apply(events)
                self.driver.checkpoint()
                if fault:
                    raise fault
                if self.committed.has_unsent:
                    self.status.unstored_since = self.status.unstored_since or 1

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
            self.after_write()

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


def groups(url):
    """The view, in the form of `Model.groups`."""
    found = {}
    for thread, parent, _, *row in sql(url, "select * from betarank_rankings order by position"):
        found.setdefault((thread, parent), []).append(tuple(row))
    return found

"""The read API and the live page in a process of their own, which needs nothing but SQL."""

import asyncio
import gc
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import uvloop

from betarank.columns.preload import preload
from betarank.settings import Settings
from betarank.store.queries import Reader
from betarank.web.dispatch import CONNECTIONS, Dispatcher
from betarank.web.metrics import serve_registry
from betarank.web.routes import Backend, routes_to
from betarank.web.server import serving
from betarank.web.sql_watch import SqlWatch
from betarank.web.warm_up import warm_up

# Seconds between looks at SQL. Readiness is this fresh, and each look is a few small queries.
LOOK_SECONDS = 1
# The share of --memory for the answers that are kept. At 1 GiB, about 20,000 pages of 100 comments fit.
CACHE_SHARE = 1 / 8


def serve(settings: Settings, expected_prefix: str | None) -> None:
    """Returns after SIGTERM or SIGINT, perhaps with Python threads that still wait for SQL."""
    sql = SqlWatch(Reader(settings.database_url, CONNECTIONS + 1), expected_prefix)
    sql.look()  # Before the kernels load, so that a wrong setting is reported at once.
    preload([warm_up])
    gc.freeze()  # Collections needn't walk the libraries' objects again and again.
    gc.enable()
    with suppress(asyncio.CancelledError):
        uvloop.run(_serve(settings, sql))


async def _serve(settings: Settings, sql: SqlWatch) -> None:
    loop, task, looker = asyncio.get_running_loop(), asyncio.current_task(), ThreadPoolExecutor(1)
    assert task
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, task.cancel)
    cache_bytes = int(settings.memory * CACHE_SHARE)
    backend = Backend(
        Dispatcher(sql.snapshot, sql.is_stored_method, settings.memory, cache_bytes),
        not_live=lambda _: [],  # The loop has answered, and a restart would not mend SQL.
        not_ready=sql.not_ready,
        registry=serve_registry(sql.unreadable_seconds),
    )
    await loop.run_in_executor(looker, sql.look)  # Again, as compiling kernels can take a minute.
    async with serving(settings.http, routes_to(backend)):
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            await loop.run_in_executor(looker, sql.look)

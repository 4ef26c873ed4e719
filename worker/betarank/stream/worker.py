"""The worker's life: check Kafka and SQL, join the group, run what it assigns, and stop cleanly."""

import asyncio
import gc
import logging
import signal
import time
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import NoReturn

import uvloop

from betarank.columns.preload import WarmUp, preload
from betarank.disk.folder import UNUSED_SECONDS_MAX, Folder
from betarank.errors import Failure
from betarank.kafka.cluster import Cluster
from betarank.kafka.errors import Transient, UnknownTopic
from betarank.kafka.topics import Topics, check_topics, deleted, ensure_topics
from betarank.settings import Settings
from betarank.store.database import Database, Unavailable
from betarank.stream.allocator import release_free_memory
from betarank.stream.app import App
from betarank.stream.assignment import Assignment
from betarank.stream.layout import check_layout, last_heads, stored_layout
from betarank.stream.memory import Memory
from betarank.stream.partition import first_error
from betarank.stream.pulse import take_pulse
from betarank.stream.shared import Worker
from betarank.stream.status import Status
from betarank.stream.stored_method import check_stored_method
from betarank.stream.warm_up import warm_up, warm_up_migration

log = logging.getLogger(__name__)

# Seconds between checks that nobody has changed the topics.
TOPIC_CHECK_SECONDS = 5
# Seconds to leave the group. Past them, the group waits out our session.
LEAVE_SECONDS = 3

Server = AbstractAsyncContextManager[object]


def run(settings: Settings, database: Database, status: Status, server: Server, *warm_ups: WarmUp) -> None:
    """Returns after SIGTERM or SIGINT.

    The server runs from the end of the checks to the end. `warm_ups` call the kernels that it needs.
    """
    try:
        uvloop.run(_run(settings, database, status, server, [partial(warm_up, settings), *warm_ups]))
    except BaseExceptionGroup as errors:
        raise first_error(errors) from None


class _Stopped(Exception):
    """Ends the tasks that would run for ever."""


async def _run(
    settings: Settings, database: Database, status: Status, server: Server, warm_ups: list[WarmUp]
) -> None:
    database.claim()
    cluster = Cluster(settings)
    await cluster.greet()
    topics, tombstone_seconds = await _prepare(cluster, database)
    await asyncio.to_thread(preload, warm_ups)  # After the checks, or their messages would wait for it.
    heads = await last_heads(cluster, topics.changelog)
    layout = stored_layout(heads, topics.changelog, topics.rankings)
    check_layout(layout, topics, settings.partitions)
    check_stored_method(heads, settings)
    if any(head.migration for head in heads.values()):
        await asyncio.to_thread(preload, [warm_up_migration])
    folder = Folder(settings.data / f"{settings.prefix}.state", topics.changelog.id)
    folder.guard_against_crashes()
    status.partition_count, status.readers_failing = layout.partitions, cluster.failing
    gc.freeze()  # Collections needn't walk the libraries' objects again and again.
    gc.set_threshold(50_000)  # A checkpoint makes many short-lived tuples, and no cycles.
    gc.enable()
    release_free_memory()
    app, stop = None, asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        async with server, asyncio.TaskGroup() as tasks:
            app = App(cluster, topics, layout.partitions, folder)
            memory = Memory(settings.memory, status, database.cache_bytes)
            worker = Worker(
                cluster, topics, layout, database, app.tallies.data, memory, status, tombstone_seconds
            )
            assignment = Assignment(worker, tasks)
            tasks.create_task(_remove_unused_stores(folder))
            tasks.create_task(take_pulse(status))
            tasks.create_task(_watch_topics(worker, assignment))
            tasks.create_task(assignment.watch_session())
            tasks.create_task(app.keep_membership(assignment))
            await stop.wait()
            log.info("stopping after the last checkpoints")
            await assignment.drain()
            raise _Stopped
    except* _Stopped:
        pass
    finally:
        if app:
            with suppress(TimeoutError):
                await asyncio.wait_for(app.stop(), LEAVE_SECONDS)
        database.close()


async def _prepare(cluster: Cluster, database: Database) -> tuple[Topics, float]:
    try:
        await asyncio.to_thread(database.open, cluster.settings.prefix)
    except Unavailable as error:
        log.warning("SQL fails, and will catch up later: %s", error)
    try:
        return await check_topics(cluster, Topics(*await ensure_topics(cluster)))
    except Transient as error:
        raise Failure(f"cannot check the topics: {error}") from None


async def _remove_unused_stores(folder: Folder) -> NoReturn:
    while True:
        await asyncio.sleep(UNUSED_SECONDS_MAX / 10)
        await asyncio.to_thread(folder.remove_unused)


async def _watch_topics(worker: Worker, assignment: Assignment) -> NoReturn:
    missing, status = 0, worker.status
    while True:
        await asyncio.sleep(TOPIC_CHECK_SECONDS)
        start, count = time.monotonic(), len(worker.topics.votes.leaders)
        try:
            worker.topics, _ = await check_topics(worker.cluster, worker.topics)
            if len(worker.topics.votes.leaders) > count:
                assignment.wake()
            missing, status.topics_failing_since = 0, None
        except UnknownTopic as error:
            missing += 1
            if missing > 1:  # A broker that has just started may not know of it yet.
                raise deleted(error.args[0]) from None
        except Transient:
            # The partitions and the group complain of an outage.
            status.topics_failing_since = status.topics_failing_since or start

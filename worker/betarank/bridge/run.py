"""The bridge's life: check Kafka, take over from any earlier bridge, relay, and start again after a fault."""

import asyncio
import gc
import logging
import signal
import time
import uuid
from contextlib import AbstractAsyncContextManager, AsyncExitStack, closing, suppress
from typing import NoReturn

import uvloop

from betarank.bridge.changes import Unframe
from betarank.bridge.feeds import Feeds
from betarank.bridge.head import HEAD, Head
from betarank.bridge.recovery import recover
from betarank.bridge.relay import Relay, Targets
from betarank.bridge.router import Router
from betarank.bridge.status import BridgeStatus
from betarank.bridge.tables import Site
from betarank.columns.preload import preload
from betarank.columns.texts import Texts
from betarank.disk.folder import Folder
from betarank.disk.local_store import LocalStore
from betarank.errors import Failure
from betarank.events.partitioner import homes_of
from betarank.kafka.cluster import Cluster
from betarank.kafka.errors import Transient
from betarank.kafka.producer import Producer
from betarank.kafka.reader import OutOfRange
from betarank.kafka.records import Fetched
from betarank.kafka.tail import last_value
from betarank.kafka.topics import ensure_bridge_topic, ensure_topics
from betarank.settings import Settings
from betarank.state.checksums import Damaged

log = logging.getLogger(__name__)

# Seconds before starting again after a fault of Kafka, and between two beats of the pulse.
_PAUSE_SECONDS = 1
# Seconds for a commit that is under way at SIGTERM. Left open, it holds the workers up for a minute.
_STOP_SECONDS = 5

Server = AbstractAsyncContextManager[object]


def run(
    settings: Settings, site: Site, unframe: Unframe | None, status: BridgeStatus, server: Server
) -> None:
    """Returns after SIGTERM or SIGINT."""
    with suppress(asyncio.CancelledError):
        uvloop.run(_Bridge(settings, site, unframe, status).run(server))


class _Bridge:
    def __init__(self, settings: Settings, site: Site, unframe: Unframe | None, status: BridgeStatus) -> None:
        self._cluster, self._site, self._unframe, self._status = Cluster(settings), site, unframe, status
        self._name = uuid.uuid4().hex
        self._relay: Relay | None = None
        self._stopping = asyncio.Event()

    async def run(self, server: Server) -> None:
        cluster, settings, loop = self._cluster, self._cluster.settings, asyncio.get_running_loop()
        await cluster.greet()
        try:
            votes, rejected = await ensure_topics(cluster, ("votes", "rejected"))
            targets = Targets(votes, rejected, await ensure_bridge_topic(cluster))
        except Transient as error:
            raise Failure(f"cannot check the topics: {error}") from None
        await asyncio.to_thread(preload, [_warm_up])
        gc.freeze()  # Collections needn't walk the libraries' objects again and again.
        gc.set_threshold(50_000)  # Each change makes a few short-lived objects, and no cycles.
        gc.enable()
        task = asyncio.current_task()
        assert task
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop, task)
        folder = Folder(settings.data / f"{settings.prefix}.bridge", targets.state.id)
        folder.guard_against_crashes()
        async with AsyncExitStack() as stack:
            store = stack.enter_context(closing(folder.open(0)))
            folder.remove_unused(0)
            await stack.enter_async_context(server)
            stack.callback(asyncio.create_task(self._beat()).cancel)
            while not self._stopping.is_set():
                try:
                    await self._relay_once(targets, store)
                except (Transient, OutOfRange, Damaged) as error:
                    log.warning("starting again from the last checkpoint: %s", error)
                    self._status.restarts += 1
                    self._status.restarting_since = self._status.restarting_since or time.monotonic()
                    if isinstance(error, Damaged):
                        store.clear()
                    await asyncio.sleep(_PAUSE_SECONDS)

    async def _relay_once(self, targets: Targets, store: LocalStore) -> None:
        cluster, status, self._relay = self._cluster, self._status, None
        targets = await targets.refreshed(cluster)
        accept_gap = cluster.settings.accept_gap and not status.recovered
        if status.recovered:
            await self._give_way(targets)
        producer = Producer(cluster, f"{cluster.settings.prefix}-bridge")
        async with AsyncExitStack() as stack:
            stack.push_async_callback(producer.close)
            await producer.start()  # From here on, no earlier bridge can commit.
            state, read_to = await recover(cluster, targets.state, store)
            state.head.writer = self._name
            log.info("relaying, with the threads of %d comments known", state.head.comments)
            feeds = stack.enter_context(
                closing(Feeds(cluster, self._site, state.head, self._unframe, status))
            )
            router = Router(state, has_comments_table=self._site.comments is not None)
            self._relay = Relay(cluster, producer, targets, store, router, feeds, status)
            await self._relay.run(read_to, self._stopping, accept_gap=accept_gap)

    async def _give_way(self, targets: Targets) -> None:
        """Two bridges would be exact, but would take turns at fencing each other. The later one stays."""
        if Head.load(await last_value(self._cluster, targets.state, 0, HEAD)).writer != self._name:
            raise Failure(f"another bridge has taken over {targets.state.name}: run one for each prefix")

    def _stop(self, task: "asyncio.Task[None]") -> None:
        self._stopping.set()
        is_committing = self._relay is not None and self._relay.is_committing
        asyncio.get_running_loop().call_later(_STOP_SECONDS if is_committing else 0, task.cancel)

    async def _beat(self) -> NoReturn:
        status = self._status
        while True:
            status.beat = time.monotonic()
            failing = [*self._cluster.failing.values(), *filter(None, [status.restarting_since])]
            status.kafka_failing_since = min(failing, default=None)
            await asyncio.sleep(_PAUSE_SECONDS)


def _warm_up() -> None:
    Fetched(b"", 0, []).take()
    homes_of([b"thread"], 1)
    Texts.of_bytes([b"a rejected value"]).joined()

"""The Faust app: group membership, the protocol of its assignor, and the table.

Faust's own recovery and its record-by-record path are left out. Every use of its private names is
here; its version is pinned, and tests/stream holds it to these.
"""

import asyncio
from collections.abc import Mapping
from typing import Any, NoReturn, Protocol

import faust
from faust.assignor.client_assignment import ClientAssignment
from faust.assignor.partition_assignor import PartitionAssignor
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from mode import Service

from betarank.disk.folder import Folder
from betarank.kafka.cluster import Cluster
from betarank.kafka.errors import Transient, kafka_errors
from betarank.kafka.group import Session, stay_in_group
from betarank.kafka.topics import Topics
from betarank.stream.assignor import Holding, assign
from betarank.stream.table import TableStore

TABLE = "tallies"
HEARTBEATS_A_SESSION = 6
# Session timeouts that the group waits for its members to join again.
SESSIONS_A_REBALANCE = 2
# Seconds between polls of the consumer, and between its tries to start.
POLL_SECONDS = 1


class Partitions(Protocol):
    """What takes the place of Faust's recovery."""

    session: Session

    def assign(self, active: set[int], held: set[int]) -> None: ...

    def begin_rebalance(self) -> None: ...


class App(faust.App):  # type: ignore[misc]
    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc]
        enable_kafka_producer = False
        enable_web = False  # Faust's web routes would show the table to anyone.

    partitions: Partitions

    def __init__(self, cluster: Cluster, topics: Topics, partitions: int, folder: Folder) -> None:
        settings = cluster.settings
        super().__init__(
            settings.prefix,
            env={},  # Or variables such as BROKER_URL and APP_VERSION would win over all of these.
            broker=[f"kafka://{address}" for address in cluster.bootstrap],
            broker_client_id="betarank",
            broker_credentials=_credentials(cluster),
            broker_session_timeout=settings.session_timeout,
            broker_heartbeat_interval=settings.session_timeout / HEARTBEATS_A_SESSION,
            broker_rebalance_timeout=SESSIONS_A_REBALANCE * settings.session_timeout,
            broker_request_timeout=(SESSIONS_A_REBALANCE + 1) * settings.session_timeout,
            stream_wait_empty=False,
            table_standby_replicas=settings.standbys,
            topic_allow_declare=False,
            topic_disable_leader=True,
            topic_partitions=partitions,
            value_serializer="raw",
            PartitionAssignor=_Assignor,
            TableManager=_Tables,
            Table=_Table,
        )
        self.folder, self.votes_topic = folder, topics.votes.name
        self.changelog_topic = topics.changelog.name
        self.tallies = self.Table(TABLE, changelog_topic=self.topic(topics.changelog.name, acks=False))
        self.topics.add(self.topic(topics.votes.name, acks=False))

    async def keep_membership(self, partitions: Partitions) -> NoReturn:
        """Join the group and stay in it. Raises whatever crashes Faust."""
        self.partitions = partitions
        await self.start()
        while True:
            if self._crash_reason:
                raise self._crash_reason
            try:
                await self.consumer._thread.poll()
            except Transient as error:
                self.partitions.session.complain(error)
            await asyncio.sleep(POLL_SECONDS)

    def _init_fixups(self) -> list[Any]:
        """Faust would load Django if DJANGO_SETTINGS_MODULE is set."""
        return []

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """The table's store has a folder of its own."""


class _Assignor(PartitionAssignor):  # type: ignore[misc]
    """It speaks Faust's protocol, but assignor.py chooses: Faust's choice can leave a worker with nothing."""

    def _perform_assignment(self, _: Any, members: Mapping[str, Any]) -> Any:
        votes = self.app.votes_topic
        topics = votes, self.app.changelog_topic
        claims = {member: self._get_client_metadata(metadata) for member, metadata in members.items()}
        self._update_member_urls(claims)
        before = {
            member: Holding(set(had.actives.get(votes, ())), set(had.standbys.get(votes, ())))
            for member, had in ((member, claim.assignment) for member, claim in claims.items())
        }
        after = {
            member: ClientAssignment(
                actives={topic: sorted(holding.active) for topic in topics},
                standbys={topic: sorted(holding.standby) for topic in topics},
            )
            for member, holding in assign(before, self.app.conf.topic_partitions, self.replicas).items()
        }
        return self._protocol_assignments(
            after,
            self._get_changelog_distribution(after),
            self._get_external_topic_distribution(after),
            dict.fromkeys(topics, 0),
        )


class _Table(faust.Table):  # type: ignore[misc]
    def _new_store(self) -> TableStore:
        return TableStore(self, self.app.folder)


class _Recovery(Service):  # type: ignore[misc]
    def __init__(self, app: App) -> None:
        super().__init__()
        self.app, self.completed = app, asyncio.Event()
        self.completed.set()

    def on_partitions_revoked(self, revoked: set[Any]) -> None:
        self.app.partitions.begin_rebalance()

    async def on_rebalance(self, assigned: set[Any], *_: object) -> None:
        actives = self.app.assignor.assigned_actives()
        active = {place.partition for place in actives if place.topic == self.app.votes_topic}
        self.app.partitions.assign(active, {place.partition for place in assigned})
        self.app.on_rebalance_end()


class _Tables(TableManager):  # type: ignore[misc]
    async def on_start(self) -> None:
        """As Faust's, without its second of sleep."""
        await self._update_channels()

    @property
    def recovery(self) -> _Recovery:
        self._recovery: _Recovery | None = self._recovery or _Recovery(self.app)
        return self._recovery


class _Thread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    """A member of the group that fetches nothing: each partition reads for itself."""

    async def on_start(self) -> None:
        """As Faust's, but it waits for Kafka."""
        self._consumer, session = self._create_consumer(loop=self.thread_loop), self.app.partitions.session
        while not self.should_stop:
            try:
                with kafka_errors():
                    await self._consumer.start()
                session.follow(self._consumer)
                return
            except Transient as error:
                session.complain(error)
            await self.sleep(POLL_SECONDS)

    async def on_partitions_assigned(self, assigned: set[Any], generation_id: int = 0) -> None:
        consumer = self._ensure_consumer()
        consumer.pause(*consumer.assignment())
        await super().on_partitions_assigned(assigned, generation_id)

    async def poll(self) -> None:
        await self.call_thread(stay_in_group, self._ensure_consumer())

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust would log an error for each partition that this consumer has not fetched from."""

    async def _keepalive2(self) -> None:
        """Mode would log an error whenever the process has been paused for two seconds."""


class _Consumer(driver.Consumer):  # type: ignore[misc]
    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)


class _Transport(driver.Transport):  # type: ignore[misc]
    Consumer = _Consumer


def _credentials(cluster: Cluster) -> Any:
    settings = cluster.settings
    if not settings.sasl_mechanism:
        return cluster.tls and faust.SSLCredentials(cluster.tls)
    return faust.SASLCredentials(
        username=settings.sasl_username,
        password=settings.sasl_password,
        mechanism=settings.sasl_mechanism,
        ssl_context=cluster.tls,  # Without it here, Faust would send the password in plain text.
    )

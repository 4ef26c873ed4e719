"""Reaching Kafka: connections, credentials and metadata."""

import random
import ssl
import time
from contextlib import suppress
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, collect_hosts, create_conn

from betarank.errors import Failure
from betarank.kafka import patches, requests  # noqa: F401 (importing `patches` applies them to aiokafka)
from betarank.kafka.errors import Transient, kafka_errors, raise_for
from betarank.kafka.fetch_memory import FetchMemory
from betarank.kafka.log_filters import install_log_filters
from betarank.kafka.scheduler import Scheduler
from betarank.kafka.tls import tls_context
from betarank.settings import Settings

# Seconds for a broker to answer. A fetch that waits for records must stay well below it.
REQUEST_SECONDS = 10
# Seconds for a broker to answer at start-up, where someone is waiting to hear what is wrong.
GREETING_SECONDS = 4
# Seconds for which metadata is requested from one broker before another is picked at random. A broker that is
# cut off from its cluster goes on answering, but with stale metadata.
SAME_BROKER_SECONDS = 30

install_log_filters()


class Topic(NamedTuple):
    """A topic's metadata."""

    name: str
    id: str
    leaders: list[tuple[str, int] | None]
    """The address of each partition's leader, if it has one."""
    operations: int = -1
    """A bit for each operation that the ACLs allow us. Negative if the broker doesn't say."""
    epochs: tuple[int, ...] = ()
    """Each partition's leader epoch, which rises with each election."""

    def led_by(self, leader: tuple[str, int]) -> list[int]:
        return [number for number, address in enumerate(self.leaders) if address == leader]

    def leader_of(self, partition: int) -> tuple[str, int]:
        if leader := self.leaders[partition]:
            return leader
        raise Transient(f"{self.name}[{partition}] has no leader")


class Cluster:
    """What all of a process's readers and producers share: credentials, metadata, memory and CPU time."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.tls = tls_context(settings) if settings.tls else None
        transport = "SSL" if settings.tls else "PLAINTEXT"
        self.security: dict[str, Any] = {
            "security_protocol": f"SASL_{transport}" if settings.sasl_mechanism else transport,
            "ssl_context": self.tls,
            "sasl_mechanism": settings.sasl_mechanism or "PLAIN",
            "sasl_plain_username": settings.sasl_username,
            "sasl_plain_password": settings.sasl_password,
        }
        self.brokers: list[tuple[str, int]] = []
        """The live brokers, according to the last metadata response."""
        self.failing: dict[object, float] = {}
        """Each reader whose requests are failing, and the `time.monotonic()` of its first failure."""
        self.scheduler, self.fetch_memory = Scheduler(), FetchMemory()
        self._answered: tuple[str, int] | None = None  # The broker to ask first: the last that answered.
        self._chosen_at = time.monotonic()
        self._newest: dict[tuple[str, str], Topic] = {}  # By name and id, as some services give no ids.

    @property
    def bootstrap(self) -> list[str]:
        """Bootstrap addresses for a new client. Those known to be up come first, to spare it a timeout."""
        return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self._addresses]

    @property
    def _addresses(self) -> list[tuple[str, int]]:
        given = [(host, port) for host, port, _ in collect_hosts(self.settings.brokers)]
        return list(dict.fromkeys(filter(None, [self._answered, *self.brokers, *given])))

    async def connect(self, address: tuple[str, int], seconds: float = REQUEST_SECONDS) -> AIOKafkaConnection:
        with kafka_errors():
            return await create_conn(
                *address, client_id="betarank", request_timeout_ms=1000 * seconds, **self.security
            )

    async def ask(self, request: Any, seconds: float = REQUEST_SECONDS) -> Any:
        """Try the brokers one after another, and return the first answer."""
        return await self._ask_any(self._addresses, request, seconds)

    async def ask_broker(
        self, address: tuple[str, int], request: Any, seconds: float = REQUEST_SECONDS
    ) -> Any:
        connection = await self.connect(address, seconds)
        try:
            with kafka_errors():
                return await connection.send(request)
        finally:
            connection.close()

    async def describe(self, names: list[str], seconds: float = REQUEST_SECONDS) -> dict[str, Topic]:
        """The metadata of these topics, by name. A topic that doesn't exist is left out."""
        if self.brokers and time.monotonic() - self._chosen_at > SAME_BROKER_SECONDS:
            self._answered, self._chosen_at = random.choice(self.brokers), time.monotonic()
        response = await self.ask(requests.metadata(names), seconds)
        brokers = {node: (host, port) for node, host, port, *_ in response.brokers}
        self.brokers, topics = list(brokers.values()), {}
        for code, name, topic_id, _, partitions, operations, *_ in response.topics:
            if code != errors.UnknownTopicOrPartitionError.errno:
                raise_for(code, name)
                in_order = sorted((number, leader, epoch) for _, number, leader, epoch, *_ in partitions)
                leaders = [brokers.get(leader) for _, leader, _ in in_order]
                epochs = tuple(epoch for _, _, epoch in in_order)
                topics[name] = self._merge(Topic(name, topic_id.hex(), leaders, operations, epochs))
        return topics

    def newest_epoch(self, topic: Topic, partition: int) -> int:
        """The highest leader epoch that any broker has reported for this partition, or -1."""
        known = self._newest.get((topic.name, topic.id))
        return known.epochs[partition] if known else -1

    async def greet(self) -> None:
        """Make sure that Kafka is there and lets us in, or say why not."""
        try:
            await self.describe([], GREETING_SECONDS)
        except Transient as error:
            raise Failure(f"cannot reach Kafka at {self.settings.brokers}: {self._explain(error)}") from None
        try:
            if self.brokers:  # A cluster that is still starting lists none.
                await self._ask_any(self.brokers, requests.metadata([]), GREETING_SECONDS)
        except Transient:
            advertised = ",".join(f"{host}:{port}" for host, port in self.brokers)
            raise Failure(
                f"cannot reach Kafka at {advertised}, where {self.settings.brokers} sends its clients: "
                "check the brokers' advertised.listeners, and that --brokers names the right listener"
            ) from None

    async def _ask_any(self, addresses: list[tuple[str, int]], request: Any, seconds: float) -> Any:
        *others, last = sorted(addresses, key=lambda address: address != self._answered)
        for address in others:
            with suppress(Transient):
                answer, self._answered = await self.ask_broker(address, request, seconds), address
                return answer
        answer, self._answered = await self.ask_broker(last, request, seconds), last
        return answer

    def _merge(self, told: Topic) -> Topic:
        """Combine one broker's metadata with what we knew, as that broker's may be stale.

        We keep the partitions that it has yet to hear of, and the leaders of later epochs. A broker that
        reports an old epoch is not the first to be asked next time.
        """
        known = self._newest.get((told.name, told.id), told)
        epochs = [*told.epochs, *known.epochs[len(told.epochs) :]]
        told.leaders.extend(known.leaders[len(told.leaders) :])
        for number, (leader, epoch) in enumerate(zip(known.leaders, known.epochs, strict=False)):
            if epoch > epochs[number]:
                told.leaders[number], epochs[number] = leader, epoch
                self._chosen_at -= SAME_BROKER_SECONDS
        merged = self._newest[told.name, told.id] = told._replace(epochs=tuple(epochs))
        return merged

    def _explain(self, error: Transient) -> str:
        """Why the first connection failed, and which setting to check."""
        cause = error.__cause__ or error
        if isinstance(cause.__cause__, ssl.SSLError):
            cause = cause.__cause__
        match cause:
            case errors.SaslAuthenticationFailed():
                return f"it refused the SASL user name or password of {self.settings.sasl_username!r}"
            case errors.UnsupportedSaslMechanismError() | errors.IllegalSaslStateError():
                return f"it doesn't offer SASL {self.settings.sasl_mechanism} there: check --sasl-mechanism"
            case ssl.SSLCertVerificationError():
                return f"its TLS certificate is not trusted ({cause.verify_message}): check --tls-ca"
            case ssl.SSLError():
                return f"TLS failed ({cause.reason}): check --tls, and whether it needs --tls-cert"
            case TimeoutError():
                return f"no answer in {GREETING_SECONDS} s: check --brokers, and whether it needs --tls"
            case errors.KafkaError() | ConnectionResetError():
                return "it closed the connection: check --tls, --tls-cert and --sasl-mechanism"
            case ConnectionRefusedError():  # Each event loop has its own words for it.
                return "the connection was refused: check --brokers, and that Kafka is running"
        return f"{cause}: check --brokers, and that Kafka is running"

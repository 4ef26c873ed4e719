"""Reaching Kafka: connections, credentials, and what its errors mean for us."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, collect_hosts, create_conn

from betarank.errors import BadInput, Failure
from betarank.settings import Settings
from betarank.stream.private import TopicsRequest

# Seconds for a broker to answer. A fetch that waits for records must stay well below it.
REQUEST_SECONDS = 10
# Seconds for a broker to answer at start-up, where someone is waiting to hear what is wrong.
GREETING_SECONDS = 4

PASSING = (errors.KafkaError, OSError)
"""Faults that a later try may not meet. A timeout is an `OSError`."""

_DENIED = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.ClusterAuthorizationFailedError,
)


class Topic(NamedTuple):
    name: str
    id: str
    leaders: list[tuple[str, int] | None]
    """The address of each partition's leader, if it has one."""


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.tls = _tls_context(settings) if settings.tls else None
        transport = "SSL" if settings.tls else "PLAINTEXT"
        self.security: dict[str, Any] = {
            "security_protocol": f"SASL_{transport}" if settings.sasl_mechanism else transport,
            "ssl_context": self.tls,
            "sasl_mechanism": settings.sasl_mechanism or "PLAIN",
            "sasl_plain_username": settings.sasl_username,
            "sasl_plain_password": settings.sasl_password,
        }
        self.brokers: list[tuple[str, int]] = []
        """The live brokers, as last heard."""

    async def connect(self, address: tuple[str, int], seconds: float = REQUEST_SECONDS) -> AIOKafkaConnection:
        return await create_conn(
            *address, client_id="betarank", request_timeout_ms=1000 * seconds, **self.security
        )

    async def ask(self, request: Any, seconds: float = REQUEST_SECONDS) -> Any:
        """The answer of the first broker that gives one."""
        given = [(host, port) for host, port, _ in collect_hosts(self.settings.brokers)]
        *others, last = dict.fromkeys(given + self.brokers)
        for address in others:
            try:
                return await self._ask(address, request, seconds)
            except PASSING:
                continue
        return await self._ask(last, request, seconds)

    async def describe(self, names: list[str], seconds: float = REQUEST_SECONDS) -> dict[str, Topic]:
        """Those of the topics that exist."""
        response = await self.ask(TopicsRequest(names), seconds)
        brokers = {node: (host, port) for node, host, port, *_ in response.brokers}
        self.brokers, topics = list(brokers.values()), {}
        for code, name, topic_id, _, partitions, *_ in response.topics:
            if code != errors.UnknownTopicOrPartitionError.errno:
                raise_for(code, name)
                leaders = {number: brokers.get(leader) for _, number, leader, *_ in partitions}
                topics[name] = Topic(name, topic_id.hex(), [leaders[n] for n in range(len(leaders))])
        return topics

    async def greet(self) -> None:
        """Make sure that Kafka is there and lets us in, or say why not."""
        try:
            await self.describe([], GREETING_SECONDS)
        except PASSING as error:
            raise Failure(f"cannot reach Kafka at {self.settings.brokers}: {self._explain(error)}") from None

    async def _ask(self, address: tuple[str, int], request: Any, seconds: float) -> Any:
        connection = await self.connect(address, seconds)
        try:
            return await connection.send(request)
        finally:
            connection.close()

    def _explain(self, error: BaseException) -> str:
        cause = error.__cause__ if isinstance(error.__cause__, ssl.SSLError) else error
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
                return (
                    "it closed the connection: check that the TLS and SASL settings are those that it needs"
                )
        return f"{cause}: check --brokers, and that Kafka is running"


def raise_for(code: int, subject: str) -> None:
    if code:
        raise errors.for_code(code)(subject)


@contextmanager
def denial_is_failure() -> Iterator[None]:
    """Trying again won't bring a missing permission."""
    try:
        yield
    except errors.KafkaError as error:
        if isinstance(denied := error.__cause__ or error, _DENIED):
            raise Failure(
                f"Kafka denied access: {denied}. Grant the ACLs listed in docs/security.md"
            ) from None
        raise


def _tls_context(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca)
        if settings.tls_cert:
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")  # Never prompt.
    except OSError as error:
        raise BadInput(f"tls_ca, tls_cert and tls_key must be unencrypted PEM files: {error}") from None
    return context

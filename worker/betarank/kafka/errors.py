"""What Kafka's errors mean for us. No exception of aiokafka's leaves this package."""

from collections.abc import Iterator
from contextlib import contextmanager

from aiokafka import errors

from betarank.errors import Failure

_DENIED = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.ClusterAuthorizationFailedError,
)
# Errors that a retry would not cure, each with what the operator should do.
_REFUSED = {
    errors.IncompatibleBrokerVersion: "betarank needs Apache Kafka 2.8 or later",
    errors.UnsupportedVersionError: "betarank needs Apache Kafka 2.8 or later",
    errors.UnsupportedForMessageFormatError: "set the topics' message.format.version to 2.8 or later",
    errors.InvalidTransactionTimeout: "raise the brokers' transaction.max.timeout.ms to 60000",
    errors.InvalidTimestampError: "check this machine's clock against the brokers'",
    errors.MessageSizeTooLargeError: "raise the topics' max.message.bytes",
    errors.RecordListTooLargeError: "raise the topics' segment.bytes",
}


class Transient(Exception):
    """Kafka was out of reach, or refused for a reason that may pass: try again later."""


class UnknownTopic(Transient):
    """The broker doesn't know this topic: it was deleted, or is too new for its metadata to have arrived."""


class AccessDenied(Failure):
    """An ACL is missing."""


@contextmanager
def kafka_errors() -> Iterator[None]:
    """Turn aiokafka's exceptions into `Transient` or `Failure`.

    Put only the call to aiokafka inside, or a bug in our own code could pass for a fault of the network.
    """
    try:
        yield
    except (errors.KafkaError, OSError) as error:  # A timeout is an `OSError`.
        if isinstance(cause := error.__cause__ or error, _DENIED):
            raise denied(f"{cause}") from None
        if way_out := _REFUSED.get(type(cause)):
            raise Failure(f"Kafka refused a request ({cause}): {way_out}") from None
        raise Transient(repr(error)) from error


def raise_for(code: int, subject: str) -> None:
    """Raise what an error code in a broker's answer stands for."""
    if code:
        with kafka_errors():
            raise errors.for_code(code)(subject)


def denied(what: str) -> AccessDenied:
    return AccessDenied(f"Kafka denied access ({what}): grant the ACLs listed in docs/security.md")

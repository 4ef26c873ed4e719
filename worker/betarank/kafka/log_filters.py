"""Filters for aiokafka's log: an outage gets a line every few seconds, and errors that we handle get none."""

import logging

from aiokafka.errors import GroupCoordinatorNotAvailableError, KafkaError

# Seconds between two complaints in the log about a fault that lasts.
COMPLAINT_SECONDS = 10

_complained: dict[tuple[str, int], float] = {}
"""When each line of aiokafka's source last logged an error."""


def install_log_filters() -> None:
    logging.getLogger("asyncio").addFilter(_is_news)
    for part in ("", ".consumer.fetcher", ".consumer.group_coordinator", ".producer.sender"):
        logging.getLogger(f"aiokafka{part}").addFilter(_is_due)
    for part in ("consumer.group_coordinator", "producer.sender"):
        logging.getLogger(f"aiokafka.{part}").addFilter(_is_not_raised)
    logging.getLogger("aiokafka.consumer.group_coordinator").addFilter(_is_not_a_missing_coordinator)


def _is_not_a_missing_coordinator(record: logging.LogRecord) -> bool:
    """A new cluster has no coordinator until it is asked for one. If that lasts, the worker says so."""
    return not any(isinstance(part, GroupCoordinatorNotAvailableError) for part in record.args or ())


def _is_not_raised(record: logging.LogRecord) -> bool:
    """aiokafka also raises the errors that it logs as unexpected, such as being fenced. We handle those."""
    return "unexpected error" not in str(record.msg).lower()


def _kafka_error(record: logging.LogRecord) -> BaseException | None:
    error = record.exc_info[1] if record.exc_info else None
    return error if isinstance(error, KafkaError | OSError) else None


def _is_news(record: logging.LogRecord) -> bool:
    """We handle a failed write once. aiokafka also leaves its error in many futures, which asyncio logs."""
    return not (_kafka_error(record) and "was never retrieved" in record.getMessage())


def _is_due(record: logging.LogRecord) -> bool:
    """In an outage aiokafka logs hundreds of retries a second. Pass one now and then, with no traceback."""
    line = record.pathname, record.lineno
    if record.levelno < logging.ERROR:
        return True
    if record.created - _complained.get(line, 0) < COMPLAINT_SECONDS:
        return False
    if error := _kafka_error(record):
        record.msg, record.args, record.exc_info = f"{record.getMessage()}: {error!r}", (), None
    _complained[line] = record.created
    return True

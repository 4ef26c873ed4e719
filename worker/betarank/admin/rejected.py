"""Reading the rejected topic, and summing it up by reason."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from betarank.admin.kafka_access import find_topics
from betarank.admin.reject_spool import Rejects, RejectSpool
from betarank.columns.arrays import Ints
from betarank.columns.jit import kernel
from betarank.columns.texts import Texts, equal_texts
from betarank.errors import Failure
from betarank.events.rejects import Reason
from betarank.kafka.cluster import REQUEST_SECONDS, Cluster
from betarank.kafka.errors import Transient
from betarank.kafka.headers import header_columns
from betarank.kafka.offsets import Span, spans
from betarank.kafka.reader import OutOfRange, Reader
from betarank.kafka.records import Records
from betarank.settings import Settings
from betarank.stream.rejected import VALUE_BYTES_MAX

REASONS = list(Reason)
# Bytes of a value in an example: all of an ordinary event, and a few lines of a terminal.
EXAMPLE_BYTES = 300

_HEADERS = [f"betarank.{name}" for name in ("reason", "message", "partition", "offset", "truncated")]
# Digits of a partition or an offset that always fit 64 bits.
_DIGITS_MAX = 18


class Wanted(NamedTuple):
    reasons: Collection[Reason]
    since: float
    until: float
    """These two are in milliseconds since 1970. A record of the time `until` is not wanted."""


class Example(NamedTuple):
    time: datetime
    partition: int
    offset: int
    message: str
    value: str | None


@dataclass
class Summary:
    reason: Reason
    count: int
    first: datetime
    last: datetime
    examples: list[Example] = field(default_factory=list)
    """The newest first."""


def read_rejects(
    settings: Settings, wanted: Wanted, value_bytes: int, warn: Callable[[str], None]
) -> Iterator[Rejects]:
    """All that the topic holds at the start, in the order of the votes topic and once each."""
    with RejectSpool(value_bytes) as spool:
        try:
            asyncio.run(_fill(spool, Cluster(settings), wanted.reasons, warn))
        except Transient as error:
            raise Failure(f"cannot read from Kafka: {error}") from None
        for rejects in spool:  # Filter by time only now, or a repeat would pass for a new record.
            yield rejects.where((wanted.since <= rejects.time) & (rejects.time < wanted.until))


def summarise(blocks: Iterable[Rejects], examples: int) -> list[Summary]:
    """The commonest reason first. Keep `EXAMPLE_BYTES` + 1 of each value, to show which ones go on."""
    summaries: dict[int, Summary] = {}
    for block in blocks:
        for code in np.unique(block.reason).tolist():
            rows = np.flatnonzero(block.reason == code)
            rows = rows[np.argsort(block.time[rows], kind="stable")]
            first, last = _time(block.time[rows[0]]), _time(block.time[rows[-1]])
            summary = summaries.setdefault(code, Summary(REASONS[code], 0, first, last))
            summary.count += len(rows)
            summary.first, summary.last = min(summary.first, first), max(summary.last, last)
            newest = [_example(block, row) for row in rows[::-1][:examples].tolist()]
            both = sorted(summary.examples + newest, key=lambda example: example[:3], reverse=True)
            summary.examples = both[:examples]
    return sorted(summaries.values(), key=lambda summary: (-summary.count, summary.reason))


async def _fill(
    spool: RejectSpool, cluster: Cluster, reasons: Collection[Reason], warn: Callable[[str], None]
) -> None:
    [topic] = await find_topics(cluster, "rejected")
    name, codes, strangers = topic.name, list(map(REASONS.index, reasons)), 0
    held = await spans(cluster, topic)
    if silent := set(range(len(topic.leaders))) - held.keys():
        raise Failure(f"cannot read {name}[{min(silent)}], as it has no leader that answers: try again")

    def add(records: Records) -> None:
        nonlocal strangers
        rejects = _parse(records)
        is_ours = (rejects.reason >= 0) & (rejects.partition >= 0) & (rejects.offset >= 0)
        strangers += int(np.count_nonzero(~is_ours))
        spool.add(rejects.where(is_ours & np.isin(rejects.reason, codes)))

    for partition, span in held.items():
        with closing(Reader(cluster, topic, partition, REQUEST_SECONDS)) as reader:
            await _read(reader, span, add)
    if strangers:
        warn(f"left out {strangers:,} of the records in {name}, as they lack the headers of a rejected one")


async def _read(reader: Reader, span: Span, add: Callable[[Records], None]) -> None:
    reader.position = span.first
    while reader.position < span.stable:
        try:
            records = await reader.read()
        except OutOfRange:
            raise Failure(f"Kafka removed records of {reader.name} while they were read: try again") from None
        add(records.take(np.flatnonzero(records.offset < span.stable)))


def _parse(records: Records) -> Rejects:
    """A worker's headers come after the record's own, which may have the same names."""
    reason, message, partition, offset, truncated = header_columns(records.headers, _HEADERS)
    # That header is also set if only the key or the headers were too long, so check the value's size too.
    is_truncated = ((truncated.start > reason.start) & (records.value.size == VALUE_BYTES_MAX)).astype(
        np.int64
    )
    codes = _places_in(reason, Texts.of(REASONS))
    return Rejects(
        _numbers(partition), _numbers(offset), records.timestamp, codes, is_truncated, message, records.value
    )


def _example(block: Rejects, row: int) -> Example:
    value = block.value.at(row)
    shown = value[:EXAMPLE_BYTES].decode(errors="backslashreplace") + "…" * (len(value) > EXAMPLE_BYTES)
    return Example(
        _time(block.time[row]),
        int(block.partition[row]),
        int(block.offset[row]),
        block.message.at(row).decode(errors="replace"),
        None if block.value.size[row] < 0 else shown,
    )


def _time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


@kernel
def _numbers(texts: Texts) -> Ints:
    """Each as a decimal number, or -1."""
    numbers = np.full(len(texts.size), -1)
    for row in range(len(numbers)):
        number = 0 if 0 < texts.size[row] <= _DIGITS_MAX else -1
        for at in range(texts.start[row], texts.start[row] + texts.size[row]):
            digit = int(texts.data[at] ^ ord("0"))  # Only a digit's byte gives 0 to 9.
            number = 10 * number + digit if number >= 0 and digit <= 9 else -1
        numbers[row] = number
    return numbers


@kernel
def _places_in(texts: Texts, choices: Texts) -> Ints:
    """Which of the choices each is, or -1."""
    places = np.full(len(texts.size), -1)
    for row in range(len(places)):
        for place in range(len(choices.size)):
            if texts.size[row] == choices.size[place] and equal_texts(texts, row, choices, place):
                places[row] = place
    return places

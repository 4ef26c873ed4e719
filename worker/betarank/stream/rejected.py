"""The records of the rejected topic."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from betarank.columns.texts import Texts
from betarank.events.rejects import Reason, Reject
from betarank.kafka.producer import Message
from betarank.kafka.records import BatchTooLarge, Header, Records, as_bytes, parse_headers

# Bytes of a record's value, key and headers that we pass on. Together they fit one batch.
VALUE_BYTES_MAX, KEY_BYTES_MAX, HEADERS_BYTES_MAX = 950_000, 32_768, 16_384

# Bytes of the headers that we add, at most.
_WHY_BYTES = 330

_TRUNCATED, _NO_HEADERS = ("betarank.truncated", b"true"), b"\0"


class Rejected:
    """Records from one partition of the votes topic, which wait for the checkpoint in columns.

    As Python objects, a flood of them would keep the garbage collector busy for long stretches.
    """

    def __init__(self, origin: int, records: Records, rejects: list[Reject], topic: str = "") -> None:
        """The bridge gives the change `topic` that they came from."""
        self._source: list[Header] = [("betarank.topic", topic.encode())] if topic else []
        records = records.take(np.array([reject.index for reject in rejects], np.int64))
        self.origin, self.offsets = origin, records.offset
        self.reasons = [reject.reason for reject in rejects]
        self._messages = [reject.message for reject in rejects]
        limits = {"key": KEY_BYTES_MAX, "value": VALUE_BYTES_MAX, "headers": HEADERS_BYTES_MAX}
        self._too_long = {name: getattr(records, name).size > limit for name, limit in limits.items()}
        self._columns = [_cut(getattr(records, name), limit) for name, limit in limits.items()]

    @property
    def nbytes(self) -> int:
        """About what they will take in the topic."""
        return sum(len(column.data) for column in self._columns) + _WHY_BYTES * len(self.reasons)

    def __iter__(self) -> Iterator[Message]:
        truncated = np.logical_or.reduce(list(self._too_long.values())).tolist()
        whole_headers = (~self._too_long["headers"]).tolist()
        whys = map(_why, self.reasons, self._messages, repeat(self.origin), self.offsets.tolist())
        for key, value, wire, why, is_cut, has_headers in zip(
            *map(as_bytes, self._columns), whys, truncated, whole_headers, strict=True
        ):
            own = parse_headers(wire) if has_headers and wire != _NO_HEADERS else []
            why += self._source
            yield key, value, [*own, *why, _TRUNCATED] if is_cut else own + why


def rejected_batch(origin: int, error: BatchTooLarge) -> Message:
    """One record, whose value is the batch as Kafka stores it."""
    headers = _why(Reason.BATCH_TOO_LARGE, str(error), origin, error.first)
    headers.append(("betarank.last-offset", b"%d" % error.last))
    if len(error.batch) > VALUE_BYTES_MAX:
        headers.append(_TRUNCATED)
    return None, error.batch[:VALUE_BYTES_MAX], headers


def _why(reason: Reason, message: str, origin: int, offset: int) -> list[Header]:
    return [
        ("betarank.reason", reason.encode()),
        ("betarank.message", message.encode(errors="replace")),
        ("betarank.partition", b"%d" % origin),
        ("betarank.offset", b"%d" % offset),
    ]


def _cut(texts: Texts, limit: int) -> Texts:
    """A copy, which doesn't keep the whole fetch in memory."""
    size = np.minimum(texts.size, limit)
    return Texts.unjoin(texts._replace(size=size).joined(), size)

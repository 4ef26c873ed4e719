"""JSON values to a checked batch."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
from msgspec.json import Decoder

from betarank.columns.arrays import Flags, Ints
from betarank.columns.texts import ABSENT, Texts
from betarank.errors import BadInput
from betarank.events.batch import TOP_LEVEL, UNSET, Batch, Kind, Word
from betarank.events.check import ID_FIELDS, check
from betarank.events.limits import EVENT_BYTES_MAX, ID_BYTES_MAX, NESTING_MAX
from betarank.events.nesting import scan
from betarank.events.rejects import Reason, Reject
from betarank.events.types import EVENTS, Blank
from betarank.events.wrappers import wrapper_message
from betarank.order.created import checked_created

# Characters of the JSON library's message. It can quote a value of any length.
MESSAGE_CHARACTERS_MAX = 200


class _Typed(msgspec.Struct, gc=False):
    type: Literal["vote", "counts", "comment", "thread", "erase", "voter"] | None = None


_TYPE = Decoder(_Typed)
_DECODERS: dict[str | None, Decoder[Any]] = {event.kind.name.lower(): Decoder(event) for event in EVENTS}
_DECODERS[None] = _DECODERS["vote"]
_WORDS = {None: Word.ABSENT} | {word.name.lower(): word for word in Word}
_FAULTS = (msgspec.DecodeError, UnicodeError)
_NOT_A_CHOICE = "Invalid enum value "
_TOO_LONG_AN_ID = 10**ID_BYTES_MAX


def decode(values: Texts) -> tuple[Batch, list[Reject]]:
    """One row for each value. Those that can't be used are `Kind.SKIP`, and each has a reject.

    >>> batch, rejects = decode(Texts.of(['{"thread": 7, "comment": "c", "vote": 1}', '{"thread": "t"}']))
    >>> batch.thread.strings(), rejects[0].message
    (['7', ''], 'Object missing required field `comment`')
    """
    rejects: list[Reject] = []
    too_deep, long_number = scan(values)
    if too_deep.any() or long_number.any():  # Reading a long number takes quadratic time: do it only once.
        events = _decode_each(values, too_deep, rejects)
        for row in np.flatnonzero(long_number).tolist():
            _shorten_ids(events[row])
        batch = _mixed_batch(events)
    elif votes := _decode_all(values, _DECODERS[None]):
        batch = Batch.blank(len(votes))._replace(**_vote_columns(votes))
    else:
        batch = _mixed_batch(_decode_by_type(values) or _decode_each(values, too_deep, rejects))
    return batch, sorted(rejects + check(batch))


def _decode_all(values: Texts, decoder: Decoder[Any]) -> list[Any]:
    """The values decoded in one call, or nothing if any of them is refused.

    No JSON value holds "}", a newline and "{" in a row. So if every value is in braces, no object spans
    two of them, and if the counts agree then each is exactly one object.
    """
    data, start, size = values
    if not len(size) or size.min() < 2 or size.max() > EVENT_BYTES_MAX:
        return []
    if (data[start] != ord("{")).any() or (data[start + size - 1] != ord("}")).any():
        return []
    try:
        decoded = decoder.decode_lines(values.joined().decode())
    except _FAULTS:
        return []
    return decoded if len(decoded) == len(size) else []


def _decode_by_type(values: Texts) -> list[Blank]:
    """As `_decode_all`, with one call for each type of event."""
    types = np.array([typed.type for typed in _decode_all(values, _TYPE)], object)
    events = np.empty(len(types), object)
    for name in set(types.tolist()):
        rows = np.flatnonzero(types == name)
        if not (decoded := _decode_all(values.take(rows), _DECODERS[name])):
            return []
        events[rows] = np.fromiter(decoded, object)
    return list(events.tolist())


def _decode_each(values: Texts, too_deep: Flags, rejects: list[Reject]) -> list[Blank]:
    joined, sizes = values.joined(), np.maximum(values.size, 0)
    spans = enumerate(zip(sizes.tolist(), (np.cumsum(sizes + 1) - 1).tolist(), strict=True))
    return [_event(joined[end - size : end], too_deep[row], row, rejects) for row, (size, end) in spans]


def _event(value: bytes, too_deep: bool, row: int, rejects: list[Reject]) -> Blank:
    if not value:
        fault = Reason.NO_VALUE, "the value is null or empty"
    elif len(value) > EVENT_BYTES_MAX:
        fault = Reason.TOO_LARGE, f"the event has {len(value):,} bytes; the limit is {EVENT_BYTES_MAX:,}"
    elif too_deep:
        fault = Reason.BAD_JSON, f"objects and arrays nest more than {NESTING_MAX} deep"
    else:
        type_name = None
        try:
            value.decode()  # msgspec doesn't look at the text of fields that it ignores.
            type_name = _TYPE.decode(value).type
            return _DECODERS[type_name].decode(value)  # type: ignore[no-any-return]
        except _FAULTS as error:
            reason = Reason.BAD_FIELD if isinstance(error, msgspec.ValidationError) else Reason.BAD_JSON
            fault = reason, _message(error, type_name)
    wrapped = None if too_deep else wrapper_message(value)
    rejects.append(Reject(row, fault[0], wrapped or fault[1]))
    return Blank()


def _message(error: Exception, type_name: str | None) -> str:
    """The library's message, unless it is about a word that is none of a field's: it doesn't list those."""
    message = str(error)
    if message.startswith(_NOT_A_CHOICE):
        given, _, path = message.removeprefix(_NOT_A_CHOICE).rpartition(" - at `$.")
        field = path.removesuffix("`")
        message = f"`{field}` must be {_choices(type_name, field)}, not {given}"
    return message[:MESSAGE_CHARACTERS_MAX]


@cache
def _choices(type_name: str | None, field: str) -> str:
    hint = get_type_hints(_Typed if field == "type" else _DECODERS[type_name].type)[field]
    *others, last = get_args(hint if get_origin(hint) is Literal else get_args(hint)[0])
    return f"{', '.join(others)} or {last}"


def _shorten_ids(event: Blank) -> None:
    """Replace numbers that are too long for ids by one that is still too long, and quick to write out."""
    for field in ID_FIELDS:
        if isinstance(number := getattr(event, field), int) and abs(number) > _TOO_LONG_AN_ID:
            setattr(event, field, _TOO_LONG_AN_ID)


def _vote_columns(votes: Sequence[Blank]) -> dict[str, Any]:
    versions = [vote.version for vote in votes]
    version = _numbers(versions)
    versioned = version != UNSET
    if not versioned.all() and versions.count(None) < np.count_nonzero(
        ~versioned
    ):  # The lowest looks like none.
        versioned = np.array([version is not None for version in versions])
    return {
        "thread": _texts([vote.thread for vote in votes]),
        "comment": _texts([vote.comment for vote in votes]),
        "voter": _texts([vote.voter for vote in votes]),
        "vote": _numbers([vote.vote for vote in votes]),
        "previous": _numbers([vote.previous for vote in votes]),
        "force": _numbers([vote.force for vote in votes]),
        "version": version,
        "versioned": versioned,
    }


def _mixed_batch(events: Sequence[Blank]) -> Batch:
    kind = _numbers([event.kind for event in events])
    rows = np.flatnonzero(kind != Kind.VOTE)
    others = [events[row] for row in rows.tolist()]
    parent = _texts([None if event.parent is msgspec.UNSET else event.parent for event in others])
    parent.size[[event.parent is None for event in others]] = TOP_LEVEL

    def spread(column: Ints, elsewhere: int = UNSET) -> Ints:
        whole = np.full(len(events), elsewhere, np.int64)
        whole[rows] = column
        return whole

    return Batch(
        kind=kind,
        parent=Texts(parent.data, spread(parent.start, 0), spread(parent.size, ABSENT)),
        up=spread(_numbers([event.up for event in others])),
        down=spread(_numbers([event.down for event in others])),
        status=spread(_numbers([_WORDS[event.status] for event in others]), Word.ABSENT),
        mode=spread(_numbers([_WORDS[event.mode] for event in others]), Word.ABSENT),
        pinned=spread(_numbers([event.pinned for event in others])),
        created=spread(_numbers([_milliseconds(event.created) for event in others])),
        **_vote_columns(events),
    )


def _milliseconds(created: int | str | None) -> int | None:
    """What is no time becomes -1, which `check` refuses."""
    try:
        return None if created is None else checked_created(created)
    except BadInput:
        return -1


def _texts(values: list[Any]) -> Texts:
    try:
        return Texts.of(values)
    except TypeError:
        if _all_none(values):
            return Texts.absent(len(values))
    texts = Texts.of(["" if value is None else f"{value}" for value in values])
    empty = np.flatnonzero(texts.size == 0).tolist()
    texts.size[[row for row in empty if values[row] is None]] = ABSENT
    return texts


def _numbers(values: list[Any]) -> Ints:
    if _all_none(values):
        return np.full(len(values), UNSET)
    numbers = np.empty(len(values), np.int64)
    try:
        struct.pack_into(f"{len(values)}q", numbers.data, 0, *values)  # Twice as fast as np.array.
    except struct.error:
        return _numbers([UNSET if value is None else value for value in values])
    return numbers


def _all_none(values: list[Any]) -> bool:
    return values[:1] in ([], [None]) and values == [None] * len(values)

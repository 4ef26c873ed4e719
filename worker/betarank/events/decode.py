"""Decoding the JSON values of records into a checked batch.

msgspec does the parsing. It is fastest on many values in one call, so there are three tries: all values as
votes, then one call for each type of event, and only if a value is refused, one value at a time.
"""

from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
from msgspec.json import Decoder

from betarank.columns.arrays import Flags
from betarank.columns.texts import Texts
from betarank.events.batch import Batch
from betarank.events.check import ID_FIELDS, check
from betarank.events.limits import EVENT_BYTES_MAX, ID_BYTES_MAX, NESTING_MAX
from betarank.events.prescan import prescan
from betarank.events.rejects import Reason, Reject
from betarank.events.to_batch import batch_of_events, batch_of_votes
from betarank.events.types import EVENTS, Blank
from betarank.events.wrappers import wrapper_message

# The characters that are kept of an error message from msgspec, which can quote a value of any length.
MESSAGE_CHARACTERS_MAX = 200


class _Typed(msgspec.Struct, gc=False):
    type: Literal["vote", "counts", "comment", "thread", "erase", "voter"] | None = None


_TYPE = Decoder(_Typed)
_DECODERS: dict[str | None, Decoder[Any]] = {event.kind.name.lower(): Decoder(event) for event in EVENTS}
_DECODERS[None] = _DECODERS["vote"]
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
    too_deep, long_number, can_join = prescan(values)
    if can_join and (votes := _decode_all(values, _DECODERS[None])):
        batch = batch_of_votes(votes)
    else:
        events = (_decode_by_type(values) if can_join else []) or _decode_each(values, too_deep, rejects)
        for row in np.flatnonzero(long_number).tolist():
            _shorten_ids(events[row])
        batch = batch_of_events(events)
    return batch, sorted(rejects + check(batch))


def _decode_all(values: Texts, decoder: Decoder[Any]) -> list[Any]:
    """Decode values that `prescan` lets be joined, in one call. Returns nothing if any of them is refused.

    Valid JSON never has "}", a newline and "{" in a row within one object. Every value is in braces, so no
    object can span two of them, and if the counts agree then each value is exactly one object.
    """
    try:
        decoded = decoder.decode_lines(values.joined().decode())
    except _FAULTS:
        return []
    return decoded if len(decoded) == len(values.size) else []


def _decode_by_type(values: Texts) -> list[Blank]:
    """As `_decode_all` for events of several types: one call to find the types, and one for each type.

    Where comments come among the votes, decoding takes about half as long again without it.
    """
    types = np.array([typed.type for typed in _decode_all(values, _TYPE)], object)
    events = np.empty(len(types), object)
    for name in set(types.tolist()):
        rows = np.flatnonzero(types == name)
        if not (decoded := _decode_all(values.take(rows), _DECODERS[name])):
            return []
        events[rows] = np.fromiter(decoded, object)
    return list(events.tolist())


def _decode_each(values: Texts, too_deep: Flags, rejects: list[Reject]) -> list[Blank]:
    """Decode one value at a time. A value that is refused adds to `rejects`, and gives a `Blank`."""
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
            value.decode()  # This tests for UTF-8, which msgspec doesn't do in the fields that it ignores.
            type_name = _TYPE.decode(value).type
            return _DECODERS[type_name].decode(value)  # type: ignore[no-any-return]
        except _FAULTS as error:
            reason = Reason.BAD_FIELD if isinstance(error, msgspec.ValidationError) else Reason.BAD_JSON
            fault = reason, _message(error, type_name)
    wrapped = None if too_deep else wrapper_message(value)
    rejects.append(Reject(row, fault[0], wrapped or fault[1]))
    return Blank()


def _message(error: Exception, type_name: str | None) -> str:
    """msgspec's message. For a word that a field doesn't allow, ours instead, which lists those it does."""
    message = str(error)
    if message.startswith(_NOT_A_CHOICE):
        given, _, path = message.removeprefix(_NOT_A_CHOICE).rpartition(" - at `$.")
        field = path.removesuffix("`")
        message = f"`{field}` must be {_choices(type_name, field)}, not {given}"
    return message[:MESSAGE_CHARACTERS_MAX]


@cache
def _choices(type_name: str | None, field: str) -> str:
    """The words that a field allows, as in "visible, hidden or deleted"."""
    hint = get_type_hints(_Typed if field == "type" else _DECODERS[type_name].type)[field]
    *others, last = get_args(hint if get_origin(hint) is Literal else get_args(hint)[0])
    return f"{', '.join(others)} or {last}"


def _shorten_ids(event: Blank) -> None:
    """Replace a number that is too long for an id by a shorter one that is still too long.

    Writing a number as text takes time quadratic in its digits, and `check` refuses it either way.
    """
    for field in ID_FIELDS:
        if isinstance(number := getattr(event, field), int) and abs(number) > _TOO_LONG_AN_ID:
            setattr(event, field, _TOO_LONG_AN_ID)

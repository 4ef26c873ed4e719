"""A column's value, in any form that Debezium gives it, as an id, a flag, a vote or a time."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from betarank.events.limits import ID_BYTES_MAX
from betarank.order.created import CREATED_MAX, milliseconds

Row = dict[str, Any]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_TRUE, _FALSE = ("true", "t", "yes", "y", "1", "infinity"), ("false", "f", "no", "n", "0", "", "-infinity")
# What Debezium gives for a column that it doesn't know, if the column can't be null and has no default.
_MADE_UP = (0, "", "0", "00000000-0000-0000-0000-000000000000", UUID(int=0))
# Debezium counts days, milliseconds, microseconds or nanoseconds, by the column's type, and a site's own
# integers count seconds. For the years 1973 to 2243 a number's size tells which. These are the end of each
# unit's range, and its nanoseconds.
_UNITS = ((10**5, 86_400 * 10**9), (10**11, 10**9), (10**14, 10**6), (10**17, 10**3), (2**63, 1))
# Doubles hold every whole number up to here.
_EXACT_MAX = 2**53


class BadRow(Exception):
    """This record can never be used: reject it and go on. The message quotes no id, as it is logged."""


def id_in(row: Row, column: str) -> str:
    """
    >>> id_in({"id": 7}, "id"), id_in({"id": Decimal("7")}, "id"), id_in({"id": "t1_a"}, "id")
    ('7', '7', 't1_a')
    """
    value = row[column]
    if type(value) is int and -(2**64) < value < 2**64:
        return str(value)
    if value is None:
        raise BadRow(f"`{column}` is null")
    if not (isinstance(value, str | UUID) or _is_whole(value)):
        raise BadRow(f"`{column}` is no text or whole number{_numeric_advice(value)}")
    text = _text(value)
    if not 0 < len(text.encode()) <= ID_BYTES_MAX or _CONTROL.search(text):
        raise BadRow(f"`{column}` is empty, is longer than {ID_BYTES_MAX} bytes or holds a control character")
    return text


def is_blank(value: Any) -> bool:
    """Whether this is null, or may stand in for null."""
    return value is None or value in _MADE_UP


def is_any_set(row: Row, columns: tuple[str, ...] | str) -> bool:
    return any([_is_set(row[column], column) for column in columns])  # noqa: C419 (all must be valid)


def vote_in(row: Row, column: str, values: Mapping[str, int]) -> int:
    value = row[column]
    vote = values.get(text := str(value) if type(value) is int else _text(value), values.get("*"))
    if vote is None:
        raise BadRow(
            f"`{column}` is {text[:40]!r}, and a vote is one of {', '.join(values)}. Say what it means with "
            f"`values` under [bridge.votes]{_numeric_advice(value)}"
        )
    return vote


def time_in(row: Row, column: str) -> int | None:
    """In milliseconds since 1970, or None for no time. A time with no zone is taken as UTC.

    >>> [time_in({"at": at}, "at") for at in (20454, 1767225600, 1767225600000000, "2026-01-01Z", None)]
    [1767225600000, 1767225600000, 1767225600000, 1767225600000, None]
    """
    value = row[column]
    if value is None or (isinstance(value, str) and value.startswith(("infinity", "-infinity", "+"))):
        return None
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        time = next((int(value * unit) // 10**6 for end, unit in _UNITS if 0 < value < end), 0)
    elif moment := _moment(value):
        time = milliseconds(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    else:
        raise BadRow(f"`{column}` is {_text(value)[:40]!r}, which is no time")
    return time if 0 < time <= CREATED_MAX else None


def _is_set(value: Any, column: str) -> bool:
    if value is None or isinstance(value, int | float | Decimal):
        return bool(value)
    if (word := _text(value).lower()) in _FALSE:
        return False
    if word in _TRUE or _moment(value):
        return True
    raise BadRow(f"`{column}` is {word[:40]!r}, which is not true, false or a time")


def _moment(value: Any) -> datetime | None:
    with suppress(ValueError):
        if isinstance(value, str | date):  # A date can come as "2026-01-01Z".
            return datetime.fromisoformat(str(value).removesuffix("Z"))
    return None


def _is_whole(value: Any) -> bool:
    if isinstance(value, float):
        return value.is_integer() and abs(value) <= _EXACT_MAX
    return type(value) is int or (isinstance(value, Decimal) and value == value.to_integral_value())


def _text(value: Any) -> str:
    """As a key of `values` is typed."""
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return str(int(value) if _is_whole(value) else value)


def _numeric_advice(value: Any) -> str:
    """By default Debezium writes a `numeric` as base64, alone or in an object."""
    may_be_numeric = isinstance(value, dict) or (isinstance(value, str) and value.endswith("="))
    return ". For a numeric column, give the connector decimal.handling.mode=string" if may_be_numeric else ""

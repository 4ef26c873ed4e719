"""A record of a change topic, in any of Debezium's forms, as a change to one row."""

from collections.abc import Callable
from typing import Any, TypedDict

import msgspec

from betarank.bridge.cells import BadRow, Row
from betarank.bridge.tables import Comments, Table

# Bytes before a value that is framed for a schema registry: a zero, and the schema's id.
FRAME_BYTES = 5
# Columns that a message lists.
_LISTED_MAX = 100

Unframe = Callable[[bytes, Callable[[bytes], Any]], Any]
"""Reads a framed key or value. It is given the way to read JSON."""


class Misfit(BadRow):
    """The record doesn't fit the settings. If those after it don't either, the settings are wrong."""


class Absent(Exception):
    """The schema registry doesn't answer: try this record again later."""


class Change(msgspec.Struct, gc=False):
    row: Row
    """The row as it is now. For a deleted one, whatever the record says of it, which may be made up."""
    deleted: bool = False
    key: Row = {}
    """The columns of the record's key. They are read only for a comment or a deleted row."""
    before: Row | None = None
    """The row before an update, if the table has REPLICA IDENTITY FULL."""
    time: int = 0
    """When the connector handled the change, in microseconds since 1970. A tombstone has 0."""
    source: Row | None = None
    """For a row of a snapshot, Debezium's `source`."""


class Decoder:
    def __init__(self, table: Table, unframe: Unframe | None) -> None:
        self._table, self._unframe, self._columns = table, unframe, set(table.columns)
        self._read_needed = msgspec.json.Decoder(_needed_fields(table.columns)).decode

    def change(self, key: bytes | None, value: bytes | None, timestamp: int) -> Change:
        """`timestamp` is the record's, in milliseconds. Raises `BadRow` or `Absent`."""
        change = _as_change(self._read(value, self._read_needed), timestamp)
        if not (change.deleted or change.row.keys() >= self._columns):
            raise self._misfit(_as_change(self._read(value, msgspec.json.decode), timestamp).row)
        if change.deleted or type(self._table) is Comments:
            change.key = self._key(key)
        return change

    def _key(self, key: bytes | None) -> Row:
        """A key that is no row names no column."""
        try:
            columns = self._read(key, msgspec.json.decode)
        except Misfit:
            raise
        except BadRow:
            return {}
        return columns if isinstance(columns, dict) else {}

    def _read(self, data: bytes | None, read_json: Callable[[bytes], Any]) -> Any:
        """It takes off a registry's frame, and Connect's envelope of `schema` and `payload`."""
        if not data:
            return None
        try:
            if data[0] or len(data) <= FRAME_BYTES:
                value = read_json(data)
            elif self._unframe:
                value = self._unframe(data, read_json)
            else:
                raise Misfit("it is framed for a schema registry: give `registry` under [bridge]")
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise BadRow(f"it is not a change record in JSON or framed Avro ({error})") from None
        if type(value) is dict and "payload" in value and "schema" in value:
            return value["payload"]
        return value

    def _misfit(self, row: Row) -> Misfit:
        missing = ", ".join(f"`{column}`" for column in sorted(self._columns - row.keys()))
        present = ", ".join([name[:100] for name in row if not name.startswith("__")][:_LISTED_MAX])
        return Misfit(
            f"{self._table.section} names {missing}, and the row's columns are: {present or 'none'}"
        )


def _as_change(value: Any, timestamp: int) -> Change:
    if value is None:
        return Change({}, deleted=True)
    if type(value) is not dict:
        raise BadRow("it is not an object")
    if "op" not in value or not ("after" in value or "before" in value):  # Flattened, or never wrapped.
        deleted = value.get("__deleted") in ("true", True) or value.get("__op") == "d"
        return Change(value, deleted, time=_time(value.get("__ts_us"), None, timestamp))
    op, before, after = value["op"], value.get("before"), value.get("after")
    time = _time(value.get("ts_us"), value.get("ts_ms"), timestamp)
    before = before if type(before) is dict else None
    if op == "d":
        return Change(before or {}, deleted=True, time=time)
    if op == "t":
        raise BadRow("the table was truncated, and the record doesn't say which rows it had")
    if op not in ("c", "u", "r") or type(after) is not dict:
        raise BadRow("it has an `op` other than c, u, d and r, or no row in `after`")
    source = value.get("source") if op == "r" else None
    return Change(after, before=before, time=time, source=source if type(source) is dict else None)


def _time(microseconds: Any, milliseconds: Any, timestamp: int) -> int:
    """The finest that the record has. A number beyond 2**62 is no time, and would overflow a version."""
    if type(microseconds) is not int:
        microseconds = 1000 * (milliseconds if type(milliseconds) is int else timestamp)
    return microseconds if 0 < microseconds < 2**62 else 1


def _needed_fields(columns: list[str]) -> Any:
    """A type for msgspec that leaves out all else, since building the objects costs more than parsing.

    A flattened row may have a column called `source` or `payload`, so those may hold anything.
    """

    def some(fields: dict[str, Any]) -> Any:
        fields_type = TypedDict("Fields", fields, total=False)  # type: ignore[misc]
        return fields_type | list[Any] | str | int | float | bool | None

    row = dict.fromkeys(columns, Any)
    record: dict[str, Any] = dict.fromkeys(("op", "ts_us", "ts_ms", "__deleted", "__op", "__ts_us"), Any)
    record |= {"before": some(row), "after": some(row)}
    record |= {"source": some(dict.fromkeys(("snapshot", "lsn", "sequence"), Any))}
    return some({"schema": msgspec.Raw, "payload": some(record | row)} | record | row)

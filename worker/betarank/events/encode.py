"""Encoding a checked batch as JSON values."""

from typing import Any

import msgspec
import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.texts import ABSENT, Texts
from betarank.events.batch import TOP_LEVEL, UNSET, Batch, Kind, Word
from betarank.events.types import EVENTS

_encode_lines = msgspec.json.Encoder().encode_lines
_WORDS = np.array([None if word == Word.ABSENT else word.name.lower() for word in Word], object)


def encode(batch: Batch) -> list[bytes]:
    """One value for each row that is not `Kind.SKIP`."""
    values = np.empty(len(batch.kind), object)
    for event in EVENTS:
        rows = np.flatnonzero(batch.kind == event.kind)
        columns = [_column(batch, name, rows) for name in event.__struct_fields__ if name != "type"]
        values[rows] = _encode_lines(map(event, *columns)).split(b"\n")[:-1]
    return list(values[batch.kind != Kind.SKIP].tolist())


def _column(batch: Batch, name: str, rows: Ints) -> list[Any]:
    """One field of these rows, as the Python values that its event's struct takes."""
    column = getattr(batch, name)
    if isinstance(column, Texts):
        texts = column.take(rows)
        absent = msgspec.UNSET if name == "parent" else None
        return _with(_with(texts.strings(), texts.size == ABSENT, absent), texts.size == TOP_LEVEL, None)
    numbers = column[rows]
    if name in ("status", "mode"):
        return list(_WORDS[numbers].tolist())
    given = batch.versioned[rows] if name == "version" else numbers != UNSET
    return _with((numbers == 1 if name in ("pinned", "force") else numbers).tolist(), ~given, None)


def _with(values: list[Any], where: Any, value: object) -> list[Any]:
    """The values, with this one in their place where `where` is true."""
    if where.all():
        return [value] * len(values)
    for row in np.flatnonzero(where).tolist():
        values[row] = value
    return values

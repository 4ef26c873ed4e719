"""Values that have a type, as JSON's, Parquet's and a query's do, written as the cells of a CSV file are."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from types import NoneType
from uuid import UUID

import numpy as np
import pyarrow as pa

from betarank.columns.arrays import Ints
from betarank.events.check import ID_FIELDS
from betarank.files.cells import ignoring
from betarank.files.lines import BadLine

# From here on a float can't tell neighbouring whole numbers apart. The second is for floats of 32 bits.
_FLOAT_EXACT, _SINGLE_EXACT = 2**53, 2**24


def cells_of_values(field: str, values: Sequence[object], line: Ints) -> pa.Array:
    """None becomes null."""
    types = set(map(type, values)) - {NoneType}
    if types <= {str}:
        with suppress(UnicodeError):
            return pa.array(values, pa.string())
    if types == {int}:
        with suppress(OverflowError):
            return pa.array(values, pa.int64()).cast(pa.string())
    return _one_by_one(field, values, line, _FLOAT_EXACT)


def cells_of_column(field: str, column: pa.Array, line: Ints) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind, is_ = column.type, pa.types
    if is_.is_timestamp(kind) and kind.tz:
        return column.cast(pa.timestamp(kind.unit, "UTC")).cast(pa.string())
    if any(test(kind) for test in (is_.is_string, is_.is_large_string, is_.is_integer, is_.is_timestamp)):
        return column.cast(pa.string())
    exact = _FLOAT_EXACT if kind == pa.float64() else _SINGLE_EXACT
    if is_.is_floating(kind) or is_.is_decimal(kind):
        with suppress(pa.ArrowInvalid):  # Some number has a fraction.
            whole = column.cast(pa.int64())
            if is_.is_decimal(kind) or (np.abs(np.from_dlpack(whole.drop_null())) < exact).all():
                return whole.cast(pa.string())
    return _one_by_one(field, column.to_pylist(), line, exact)


def _one_by_one(field: str, values: Sequence[object], line: Ints, exact: int) -> pa.Array:
    cells: list[str | None] = []
    try:
        for value in values:
            cells.append(_cell(field, value, exact))
    except ValueError as error:
        raise BadLine(line[len(cells)], f"the {field} {str(values[len(cells)])[:60]} {error}") from None
    return pa.array(cells, pa.string())


def _cell(field: str, value: object, exact: int) -> str | None:
    is_id = field in ID_FIELDS
    if value is None:
        return None
    if isinstance(value, str | bytes):
        with suppress(UnicodeError):
            return (value.encode() if isinstance(value, str) else value).decode()
        raise ValueError("is not UTF-8 text")
    if isinstance(value, bool):
        if is_id:
            raise ValueError("is no id")
        return "true" if value else "false"
    if isinstance(value, int | UUID | date):
        return str(value)
    if isinstance(value, float | Decimal):
        if value != value:  # pandas writes NaN for none.
            return None
        if isinstance(value, float) and abs(value) >= exact:
            raise ValueError("is a floating-point number, and may have lost digits: export it as an integer")
        if abs(value) == float("inf") or value != int(value):
            raise ValueError("is not a whole number")
        return str(int(value))
    raise ValueError(f"is not a text or a number. {ignoring(field)}")

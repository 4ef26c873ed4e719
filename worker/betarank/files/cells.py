"""Cells of text, which every kind of input becomes, and their reading as the columns of a batch."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta, tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from betarank.columns.arrays import Bytes, Flags, Ints
from betarank.columns.texts import ABSENT, Texts
from betarank.events.batch import UNSET
from betarank.events.check import ID_FIELDS
from betarank.files.lines import BadLine
from betarank.files.numbers import DATE


class Rows(NamedTuple):
    """Some rows of any input."""

    cells: dict[str, pa.Array]
    """By field. A CSV file's are binary, and all others are strings. An empty cell is an absent field. So is
    a null, except that a null parent is the top level."""
    line: Ints


def column_of(cells: Sequence[bytes], kind: pa.DataType) -> pa.Array:
    """As `pa.array`, which would import pandas where that is installed, and double the time to start."""
    offsets = np.cumsum([0, *map(len, cells)], dtype=np.int32)
    return pa.Array.from_buffers(kind, len(cells), [None, *map(pa.py_buffer, (offsets, b"".join(cells)))])


class Cells:
    """One field's cells, without the spaces around them. Only ids that are not from a CSV file keep those."""

    def __init__(self, name: str, column: pa.Array, line: Ints) -> None:
        self._name, self._line = name, line
        try:
            self._column = column.cast(pa.string())
        except pa.ArrowInvalid:
            row = next(row for row, cell in enumerate(column.to_pylist()) if not _is_utf8(cell))
            raise BadLine(line[row], f"the {name} is not UTF-8 text: save the file as UTF-8") from None
        is_exact = name in ID_FIELDS and column.type == pa.string()
        # Bytes beyond ASCII, as a no-break space has, are negative here.
        if not is_exact and (self._bytes().view(np.int8) <= ord(" ")).any():
            self._column = pc.utf8_trim(self._column, " \t\N{NO-BREAK SPACE}")
        self.null: Flags = np.zeros(len(line), np.bool_)
        if column.null_count:
            self.null = np.from_dlpack(column.is_null().cast(pa.uint8())) > 0
        self.given: Flags = (np.diff(self._offsets()) > 0) & ~self.null

    def at(self, row: int) -> str:
        return str(self._column[row].as_py() or "")

    def distinct(self, rows: Flags) -> list[str]:
        return list(self._at(rows & self.given).unique().to_pylist())

    @property
    def may_have_letters(self) -> bool:
        return bool(self._bytes().max(initial=0) > ord("9"))

    def texts(self) -> Texts:
        offsets = self._offsets().astype(np.int64)
        return Texts(
            self._bytes().copy(), offsets[:-1] - offsets[0], np.where(self.given, np.diff(offsets), ABSENT)
        )

    def plain_numbers(self, rows: Flags) -> Ints | None:
        """The numbers in these rows, if all are plain digits; else None."""
        if self.may_have_letters:  # pyarrow would take 0x10 for 16.
            return None
        rows = rows & self.given
        try:
            out = _spread(np.from_dlpack(self._at(rows).cast(pa.int64())), rows, UNSET)
        except pa.ArrowInvalid:
            return None
        return None if (out[rows] == UNSET).any() else out

    def times(self, rows: Flags, parse: Callable[[str], int], zone: tzinfo | None) -> Ints:
        """As `parsed`, but far faster if all are plain ISO times: with zones, or none and `zone` is UTC."""
        rows = rows & self.given
        if rows.any() and DATE.match(self.at(first := int(rows.argmax()))):
            self.parsed(np.arange(len(rows)) == first, parse)  # The casts take only times of the same form.
            is_utc = zone is not None and zone.utcoffset(None) == timedelta(0)
            for kind in (pa.timestamp("ns", "UTC"), *([pa.timestamp("ns")] if is_utc else [])):
                try:
                    self._column[first : first + 1].cast(kind)  # A cast that fails for all is slow.
                    nanoseconds = np.from_dlpack(self._at(rows).cast(kind).cast(pa.int64()))
                except pa.ArrowInvalid:
                    continue
                return _spread(nanoseconds // 10**6, rows, UNSET)
        return self.parsed(rows, parse)

    def parsed(self, rows: Flags, parse: Callable[[str], int], absent: int = UNSET) -> Ints:
        """The cells in these rows through `parse`, which sees each distinct text once."""
        rows = rows & self.given
        coded = self._at(rows).dictionary_encode()
        code, values = np.from_dlpack(coded.indices).astype(np.int64), list[int]()
        for text in coded.dictionary.to_pylist():
            try:
                values.append(parse(text))
            except ValueError as error:
                line = self._line[rows][np.argmax(code == len(values))]
                raise BadLine(line, f"the {self._name} {text[:60]!r} {error}") from None
        return _spread(np.array(values, np.int64)[code], rows, absent)

    def words(self, rows: Flags, meanings: Mapping[str, int], absent: int) -> Ints:
        def meaning(text: str) -> int:
            if text.lower() not in meanings:
                raise ValueError(f"is not one of {', '.join(meanings)}. {ignoring(self._name)}")
            return meanings[text.lower()]

        return self.parsed(rows, meaning, absent)

    def _at(self, rows: Flags) -> pa.Array:
        """The cells in these rows, none of which may be null."""
        if rows.all():
            return self._column
        bits = pa.py_buffer(np.packbits(rows, bitorder="little"))
        return self._column.filter(pa.Array.from_buffers(pa.bool_(), len(rows), [None, bits]))

    def _offsets(self) -> Ints:
        offsets = np.frombuffer(self._column.buffers()[1], np.int32)
        return offsets[self._column.offset :][: len(self._column) + 1]  # type: ignore[return-value]

    def _bytes(self) -> Bytes:
        offsets = self._offsets()
        return np.frombuffer(self._column.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def ignoring(field: str) -> str:
    return f"To ignore this column add --columns {field}="


def _spread(values: ArrayLike, rows: Flags, absent: int) -> Ints:
    out = np.full(len(rows), absent)
    out[rows] = values
    return out


def _is_utf8(cell: bytes | None) -> bool:
    return cell is None or cell.decode(errors="ignore").encode() == cell

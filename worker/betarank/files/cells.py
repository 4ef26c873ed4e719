"""A CSV column's cells as a column of a batch. An empty cell is an absent field."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betarank.columns.arrays import Bytes, Flags, Ints
from betarank.columns.texts import ABSENT, Texts
from betarank.events.batch import UNSET
from betarank.files.lines import BadLine


class Cells:
    """One field's cells, without the spaces around them."""

    def __init__(self, name: str, column: pa.Array, line: Ints) -> None:
        self._name, self._line = name, line
        try:
            self._column = column.cast(pa.string())
        except pa.ArrowInvalid:
            row = next(row for row, cell in enumerate(column.to_pylist()) if not _is_utf8(cell))
            raise BadLine(line[row], f"the {name} is not UTF-8 text: save the file as UTF-8") from None
        if (self._bytes().view(np.int8) <= ord(" ")).any():  # Or beyond ASCII, as a no-break space is.
            self._column = pc.utf8_trim(self._column, " \t\N{NO-BREAK SPACE}")
        self.given: Flags = np.diff(self._offsets()) > 0

    def texts(self) -> Texts:
        offsets = self._offsets().astype(np.int64)
        return Texts(
            self._bytes().copy(), offsets[:-1] - offsets[0], np.where(self.given, np.diff(offsets), ABSENT)
        )

    def plain_numbers(self, rows: Flags) -> Ints | None:
        """The numbers in these rows, if all are plain digits; else None."""
        if self._bytes().max(initial=0) > ord("9"):  # pyarrow would take 0x10 for 16.
            return None
        rows = rows & self.given
        try:
            numbers = self._at(rows).cast(pa.int64())
        except pa.ArrowInvalid:
            return None
        out = np.full(len(rows), UNSET)
        out[rows] = np.from_dlpack(numbers)
        return None if (out[rows] == UNSET).any() else out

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
        out = np.full(len(rows), absent)
        out[rows] = np.array(values, np.int64)[code]
        return out

    def words(self, rows: Flags, meanings: Mapping[str, int], absent: int, hint: str = "") -> Ints:
        def meaning(text: str) -> int:
            if text.lower() not in meanings:
                raise ValueError(f"is not one of {', '.join(meanings)}{hint}")
            return meanings[text.lower()]

        return self.parsed(rows, meaning, absent)

    def _at(self, rows: Flags) -> pa.Array:
        return self._column if rows.all() else self._column.filter(rows)

    def _offsets(self) -> Ints:
        offsets = np.frombuffer(self._column.buffers()[1], np.int32)
        return offsets[self._column.offset :][: len(self._column) + 1]  # type: ignore[return-value]

    def _bytes(self) -> Bytes:
        offsets = self._offsets()
        return np.frombuffer(self._column.buffers()[2], np.uint8)[offsets[0] : offsets[-1]]


def _is_utf8(cell: bytes) -> bool:
    return cell.decode(errors="ignore").encode() == cell

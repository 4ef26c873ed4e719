"""A file's text, in numbered blocks of whole lines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Ints
from betarank.errors import BadInput
from betarank.events.batch import Batch
from betarank.files.packing import Damaged

# Characters. Enough that Python's share of the work on a block is small, and few enough to stay in cache.
BLOCK_CHARACTERS = 1 << 20
# Characters in a line, or in a quoted cell that spans lines. An event is 16 KiB at most; the rest is room
# for columns that we ignore. A file with longer lines is not a list of events, and is not read into memory.
LINE_CHARACTERS_MAX = 1 << 20


class BadLine(Exception):
    """What is wrong at a line of the file, or at a row of an input that has no lines. Both count from 1."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"{line}: {cause}")


class LongLine(BadLine):
    def __init__(self, line: int) -> None:
        super().__init__(line, f"the line is longer than {LINE_CHARACTERS_MAX:,} characters")
        self.line = line


class Chunk(NamedTuple):
    """Events, and the line or row at which each starts."""

    batch: Batch
    line: Ints

    def take(self, wanted: Flags) -> "Chunk":
        if wanted.all():
            return self
        rows = np.flatnonzero(wanted)
        return Chunk(Batch._make(column.take(rows) for column in self.batch), self.line[rows])


class Lines:
    """Every line comes back ending in one newline. `number` is that of the next line."""

    def __init__(self, text: io.TextIOBase) -> None:
        self.number = 1
        self._text = text
        self._ahead = io.StringIO()

    def block(self) -> str:
        """The next lines, or "" at the end."""
        return self._take(self._ahead.read() or self._read(BLOCK_CHARACTERS))

    def line(self) -> str:
        return self._take(self._ahead.readline() or self._read(0))

    def put_back(self, text: str) -> None:
        self.number -= text.count("\n")
        self._ahead = io.StringIO(text + self._ahead.read())

    def _take(self, text: str) -> str:
        self.number += text.count("\n")
        return text

    def _read(self, characters: int) -> str:
        try:
            text = self._text.read(characters) + self._text.readline(LINE_CHARACTERS_MAX + 1)
        except Damaged as error:
            raise BadLine(self.number, str(error)) from None
        if len(text) - text.rfind("\n", 0, -1) - 1 > LINE_CHARACTERS_MAX:
            raise LongLine(self.number + text.count("\n", 0, -1))
        return text if text.endswith("\n") or not text else text + "\n"


@contextmanager
def lines_of(file: io.BufferedReader) -> Iterator[Lines]:
    with text_of(file) as text:
        yield Lines(text)


@contextmanager
def text_of(file: io.BufferedReader) -> Iterator[io.TextIOBase]:
    """The text of a UTF-8 file, which stays open."""
    # Bytes that are not UTF-8 are carried along: they matter only in a column that we use.
    text = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape")
    try:
        yield text
    finally:
        if not file.closed:
            text.detach()


@contextmanager
def naming(name: str, unit: str = "line") -> Iterator[None]:
    """A fault in the block becomes a `BadInput` that begins with the input's name."""
    try:
        yield
    except BadLine as error:
        raise BadInput(f"{name}, {unit} {error}") from None
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None


def as_bytes(text: str) -> bytes:
    """The text as it stood in the file."""
    return text.encode("utf-8", "surrogateescape")

"""Tables that are stored page by page, one changelog record a page.

A record's key is `<table>/<page number>`. Its value is the page's rows and then, if the rows have ids,
each id with a newline after it or, if they have times, those. A page of nothing but zeros is stored as a
null, so Kafka drops it.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Flags, Ints, Records, with_room
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts

Record = tuple[bytes, bytes | None]
Stored = dict[bytes, bytes]
"""A changelog after compaction: the last value of each key."""

# Pages copied out in one go, so that the copies on the way stay in the CPU's cache.
_PAGES_AT_ONCE = 128


class Table(NamedTuple):
    rows: Records
    dirty: Flags
    """For each page, whether it differs from the changelog."""
    shift: int
    """A page has `2 ** shift` rows."""

    def with_room(self, rows: int) -> "Table":
        pages = (rows >> self.shift) + 1
        return Table(with_room(self.rows, pages << self.shift), with_room(self.dirty, pages), self.shift)

    @property
    def page_bytes(self) -> int:
        return self.rows.itemsize << self.shift

    @property
    def dirty_bytes(self) -> int:
        return int(np.count_nonzero(self.dirty)) * self.page_bytes


@lean_kernel
def soil(table: Table, row: int) -> None:
    """Note that a row has changed."""
    table.dirty[row >> table.shift] = True


def take_pages(
    name: bytes, table: Table, ids: Texts | None = None, times: Ints | None = None
) -> list[Record]:
    """The records of the changed pages, which then count as unchanged."""
    numbers = np.flatnonzero(table.dirty)
    if not len(numbers):
        return []
    table.dirty[numbers] = False
    page_rows = 1 << table.shift
    columns = [table.rows] if times is None else [table.rows, times]
    parts = [each.view(np.uint8).reshape(-1, each.itemsize * page_rows) for each in columns]
    empty, pages = bytes(sum(part.shape[1] for part in parts)), []
    for start in range(0, len(numbers), _PAGES_AT_ONCE):
        some = numbers[start : start + _PAGES_AT_ONCE]
        pages += np.hstack([part[some] for part in parts]).view(f"V{len(empty)}").ravel().tolist()
    if ids is not None:
        texts = ids.take((numbers[:, None] * page_rows + np.arange(page_rows)).ravel())
        lines, ends = texts.joined() + b"\n", np.cumsum(texts.size + 1)[page_rows - 1 :: page_rows].tolist()
        pages = [page + lines[start:end] for page, start, end in zip(pages, [0, *ends], ends, strict=False)]
        empty += b"\n" * page_rows
    return [
        (b"%s/%d" % (name, number), None if page == empty else page)
        for number, page in zip(numbers.tolist(), pages, strict=True)
    ]


def load_pages(
    name: bytes, dtype: np.dtype[np.void], shift: int, stored: Stored
) -> tuple[Table, list[bytes]]:
    """Take a table's pages out of `stored`. Also gives what follows the rows of each page, if anything."""
    prefix = name + b"/"
    keys = {int(key[len(prefix) :]): key for key in stored if key.startswith(prefix)}
    count, size = max(keys, default=0) + 1, dtype.itemsize << shift
    table = Table(np.zeros(count << shift, dtype), np.zeros(count, np.bool_), shift)
    memory, tails = table.rows.view(np.uint8).data, [b""] * count
    for number, key in keys.items():
        page = stored.pop(key)
        memory[number * size : (number + 1) * size], tails[number] = page[:size], page[size:]
    return table, tails

"""A hash table that gives each id a row number.

An id is a text within a scope, which is any number: a comment's scope is its thread's row. Texts are compared
byte for byte.
"""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Ints, with_room
from betarank.columns.index import CODE_MASK, LOAD_MAX, add_entry, fitted, probe
from betarank.columns.jit import lean_kernel, prefetch
from betarank.columns.siphash import siphash
from betarank.columns.texts import Texts, copy_text, equal_texts

_ROWS, _BYTES = range(2)


class Ids(NamedTuple):
    texts: Texts
    scope: Ints
    slots: Ints
    used: Ints
    """How many of `texts`' rows, and of its bytes, are in use."""
    secret: tuple[int, int]

    @staticmethod
    def empty(secret: tuple[int, int]) -> "Ids":
        texts = Texts(np.zeros(1, np.uint8), np.zeros(1, np.int64), np.zeros(1, np.int64))
        return Ids(texts, np.zeros(1, np.int64), np.zeros(8, np.int64), np.zeros(2, np.int64), secret)

    def with_room(self, rows: int, size: int) -> "Ids":
        """The same ids, with room for `rows` more, of `size` bytes in all."""
        rows += self.rows
        data, start, sizes = self.texts
        texts = Texts(with_room(data, self.text_bytes + size), with_room(start, rows), with_room(sizes, rows))
        return Ids(texts, with_room(self.scope, rows), fitted(self.slots, rows), self.used, self.secret)

    def has_room(self, rows: int) -> bool:
        return self.rows + rows <= min(len(self.scope), len(self.slots) * LOAD_MAX)

    @property
    def rows(self) -> int:
        return int(self.used[_ROWS])

    @property
    def text_bytes(self) -> int:
        return int(self.used[_BYTES])

    @property
    def nbytes(self) -> int:
        return self.text_bytes + 24 * self.rows + self.slots.nbytes


@lean_kernel
def find_id(ids: Ids, scope: int, texts: Texts, i: int) -> int:
    """The row of the id `texts[i]`, or -1."""
    code = _code(ids.secret, scope, texts, i)
    row, at = probe(ids.slots, code, code)
    while row >= 0 and not _holds(ids, row, scope, texts, i):
        row, at = probe(ids.slots, code, at)
    return row


@lean_kernel
def guess_ids(ids: Ids, scopes: Ints, texts: Texts, rows: Ints) -> None:
    """Write the row of each id to `rows`, or -1. After a -1 the caller must still ask `find_id`.

    It tries only the first entry with the right hash, so it misses a few ids. In return it is fast: each loop
    prefetches what the next will read, so that the cache misses overlap.
    """
    for i in range(len(rows)):
        rows[i] = _code(ids.secret, scopes[i], texts, i)
        prefetch(ids.slots, rows[i] & len(ids.slots) - 1)
    for i in range(len(rows)):
        rows[i] = probe(ids.slots, rows[i], rows[i])[0]
        for column in (ids.scope, ids.texts.start, ids.texts.size):
            prefetch(column, rows[i])
    for row in rows:
        prefetch(ids.texts.data, ids.texts.start[row])
    for i in range(len(rows)):
        if rows[i] >= 0 and not _holds(ids, rows[i], scopes[i], texts, i):
            rows[i] = -1


@lean_kernel
def _holds(ids: Ids, row: int, scope: int, texts: Texts, i: int) -> bool:
    return bool(ids.scope[row] == scope and equal_texts(ids.texts, row, texts, i))


@lean_kernel
def add_id(ids: Ids, scope: int, texts: Texts, i: int) -> int:
    """Give the next row to an id that has none. There must be room."""
    row = reserve_rows(ids, np.int64(1))
    place_id(ids, row, scope, texts, i)
    return row


@lean_kernel
def reserve_rows(ids: Ids, count: np.int64) -> int:
    """Add `count` rows and return the first. Their texts are empty until `place_id` fills them."""
    ids.used[_ROWS] += count
    return int(ids.used[_ROWS] - count)


@lean_kernel
def place_id(ids: Ids, row: int, scope: int, texts: Texts, i: int) -> None:
    ids.scope[row], ids.texts.start[row], ids.texts.size[row] = scope, ids.used[_BYTES], texts.size[i]
    ids.used[_BYTES] = copy_text(texts, i, ids.texts.data, ids.used[_BYTES])
    add_entry(ids.slots, _code(ids.secret, scope, texts, i), row)


@lean_kernel
def _code(secret: tuple[int, int], scope: int, texts: Texts, i: int) -> int:
    return siphash((secret[0] ^ scope, secret[1]), texts, i)[0] & CODE_MASK

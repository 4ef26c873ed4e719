"""Row numbers for ids. An id is a text within a scope; ids are compared byte for byte."""

from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Ints, with_room
from betarank.columns.index import CODE_MASK, add_entry, fitted, probe, remove_entry
from betarank.columns.jit import lean_kernel, prefetch
from betarank.columns.siphash import siphash
from betarank.columns.texts import Texts, compare_texts, copy_text

_ROWS, _BYTES, _FREE = range(3)


class Ids(NamedTuple):
    """The text of a row that is not in use is empty."""

    texts: Texts
    scope: Ints
    slots: Ints
    free: Ints
    """A stack of rows to use again."""
    used: Ints
    """How much of `texts`' rows, of its bytes and of `free` is in use."""
    secret: tuple[int, int]

    @staticmethod
    def of(texts: Texts, scope: Ints, secret: tuple[int, int]) -> "Ids":
        free = np.flatnonzero(texts.size == 0)[::-1].copy()
        used = np.array([len(scope), len(texts.data), len(free)])
        ids = Ids(texts, scope, np.zeros(0, np.int64), free, used, secret).with_room(0, 0)
        _index_all(ids)
        return ids

    def with_room(self, rows: int, size: int) -> "Ids":
        """The same ids, with room for `rows` more, of `size` bytes in all."""
        rows += int(self.used[_ROWS])
        data, start, sizes = self.texts
        texts = Texts(
            with_room(data, self.used[_BYTES] + size), with_room(start, rows), with_room(sizes, rows)
        )
        scope, free = with_room(self.scope, rows), with_room(self.free, rows)
        return Ids(texts, scope, fitted(self.slots, rows), free, self.used, self.secret)

    def without(self, rows: Ints) -> "Ids":
        """Free these rows. Their bytes are dropped once half of all bytes are unused."""
        _release(self, rows)
        if 2 * (self.texts.size.sum() + self.rows) > self.used[_BYTES]:
            return self
        texts = Texts.split(self.texts.joined())
        self.used[_BYTES] = len(texts.data)
        return self._replace(texts=texts)

    @property
    def rows(self) -> int:
        """All rows in use lie below this."""
        return int(self.used[_ROWS])

    @property
    def in_use(self) -> int:
        return int(self.used[_ROWS] - self.used[_FREE])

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
    """`find_id` for many ids, except that a few that have a row get -1 too.

    Each loop asks memory for what the next will read, so the waits overlap.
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
    return bool(ids.scope[row] == scope and compare_texts(ids.texts, row, texts, i) == 0)


@lean_kernel
def add_id(ids: Ids, scope: int, texts: Texts, i: int) -> int:
    """Give a row to an id that has none. There must be room."""
    used = ids.used
    if used[_FREE]:
        used[_FREE] -= 1
        row = ids.free[used[_FREE]]
    else:
        row = used[_ROWS]
        used[_ROWS] += 1
    ids.scope[row], ids.texts.start[row], ids.texts.size[row] = scope, used[_BYTES], texts.size[i]
    used[_BYTES] = copy_text(texts, i, ids.texts.data, used[_BYTES])
    add_entry(ids.slots, _code(ids.secret, scope, texts, i), row)
    return int(row)


@lean_kernel
def _code(secret: tuple[int, int], scope: int, texts: Texts, i: int) -> int:
    return siphash((secret[0] ^ scope, secret[1]), texts, i)[0] & CODE_MASK


@lean_kernel
def _index_all(ids: Ids) -> None:
    for row in range(ids.used[_ROWS]):
        if ids.texts.size[row]:
            add_entry(ids.slots, _code(ids.secret, ids.scope[row], ids.texts, row), row)


@lean_kernel
def _release(ids: Ids, rows: Ints) -> None:
    for row in rows:
        remove_entry(ids.slots, _code(ids.secret, ids.scope[row], ids.texts, row), row)
        ids.texts.size[row] = 0
        ids.free[ids.used[_FREE]] = row
        ids.used[_FREE] += 1

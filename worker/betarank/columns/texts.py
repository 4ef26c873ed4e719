"""A column of texts in one buffer: UTF-8, or any bytes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from betarank.columns.arrays import Bytes, Ints
from betarank.columns.jit import kernel, lean_kernel, load_word

ABSENT = -1
"""The size of a text that was not given. It reads as an empty one."""

_NEWLINE = 10


class Texts(NamedTuple):
    """Text `i` is `data[start[i] : start[i] + size[i]]`. Texts may share bytes and lie in any order.

    >>> texts = Texts.of(["b", "", "é"])
    >>> texts.take(np.array([2, 0])).strings(), texts.joined()
    (['é', 'b'], b'b\\n\\n\\xc3\\xa9')
    """

    data: Bytes
    start: Ints
    size: Ints

    @staticmethod
    def of(strings: Sequence[str]) -> "Texts":
        texts = Texts.split("\n".join(strings).encode())
        if len(texts.size) == len(strings):
            return texts
        return Texts.of_bytes([string.encode() for string in strings])

    @staticmethod
    def of_bytes(values: Sequence[bytes]) -> "Texts":
        return Texts.unjoin(b"\n".join(values), np.fromiter(map(len, values), np.int64, len(values)))

    @staticmethod
    def unjoin(joined: bytes, size: Ints) -> "Texts":
        """The inverse of `joined`, for any texts."""
        spans = np.maximum(size, 0) + 1
        return Texts(np.frombuffer(bytearray(joined), np.uint8), np.cumsum(spans) - spans, size)

    @staticmethod
    def cut(data: Bytes, size: Ints) -> "Texts":
        """The inverse of `concatenated`."""
        spans = np.maximum(size, 0)
        return Texts(data, spans.cumsum() - spans, size)

    @staticmethod
    def absent(count: int) -> "Texts":
        return Texts(np.zeros(0, np.uint8), np.zeros(count, np.int64), np.full(count, ABSENT))

    @staticmethod
    def split(lines: bytes) -> "Texts":
        """The inverse of `joined`, for texts that hold no newline."""
        data = np.frombuffer(bytearray(lines), np.uint8)  # numba would compile again for read-only data.
        return Texts(data, *_lines(data))

    def take(self, rows: Ints | slice) -> "Texts":
        """The texts at these rows. They share this column's bytes."""
        return Texts(self.data, self.start[rows], self.size[rows])

    def joined(self) -> bytes:
        """The texts with a newline between them. No id holds one."""
        return _join(*self, 1)[:-1].tobytes()

    def concatenated(self) -> Bytes:
        """The texts end to end."""
        return _join(*self, 0)

    def lines(self) -> list[bytes]:
        """The texts, which must hold no newline."""
        return self.joined().split(b"\n") if len(self.size) else []

    def at(self, row: int) -> bytes:
        return self.data[self.start[row] :][: max(self.size[row], 0)].tobytes()

    def strings(self) -> list[str]:
        """The texts, which must hold no newline."""
        return self.joined().decode().split("\n") if len(self.size) else []


@lean_kernel
def compare_texts(a: Texts, i: int, b: Texts, j: int) -> int:
    """Negative, zero or positive as `a[i]` is before, equal to or after `b[j]` in code-point order."""
    left, right = a.start[i], b.start[j]
    for k in range(min(a.size[i], b.size[j])):
        x, y = a.data[np.uint64(left + k)], b.data[np.uint64(right + k)]
        if x != y:
            return -1 if x < y else 1
    return int(a.size[i] - b.size[j])


@lean_kernel
def equal_texts(a: Texts, i: int, b: Texts, j: int) -> bool:
    size, differences = a.size[i], np.uint64(a.size[i] != b.size[j])
    for at in range(0, min(size, b.size[j]), 8):
        differences |= word_of(a, i, at) ^ word_of(b, j, at)
    return not differences


@lean_kernel
def word_of(texts: Texts, row: int, at: int) -> np.uint64:
    """Eight bytes of a text as a little-endian number, with zeros past its end.

    Where it can, it reads all eight at once. The CPU can't predict where a loop over an id's bytes ends.
    """
    start, size, word = texts.start[row] + at, min(texts.size[row] - at, 8), np.uint64(0)
    if start + 8 <= len(texts.data):
        kept = np.uint64(4 * size)  # Half the bits to keep: a shift by 64 is undefined, so it takes two.
        return load_word(texts.data, start) & ~(~word << kept << kept)
    for k in range(size):
        word |= np.uint64(texts.data[start + k]) << np.uint64(8 * k)
    return word


@lean_kernel
def copy_text(texts: Texts, row: int, out: Bytes, at: int) -> int:
    """Write a text to `out[at:]` and return where it ends."""
    start, size = texts.start[row], max(texts.size[row], 0)
    for k in range(size):
        out[np.uint64(at + k)] = texts.data[np.uint64(start + k)]  # Unsigned indices let LLVM use SIMD.
    return int(at + size)


@kernel
def _join(data: Bytes, start: Ints, size: Ints, newlines: int) -> Bytes:
    texts, at = Texts(data, start, size), 0
    out = np.empty(np.maximum(size, 0).sum() + newlines * len(size), np.uint8)
    for row in range(len(size)):
        at = copy_text(texts, row, out, at)
        if newlines:
            out[at] = _NEWLINE
            at += 1
    return out


@kernel
def _lines(data: Bytes) -> tuple[Ints, Ints]:
    count = 1
    for byte in data:
        count += byte == _NEWLINE
    start, line = np.zeros(count + 1, np.int64), 1
    for at in range(len(data)):
        start[line] = at + 1  # Overwritten unless this is a newline. An `if` would often be mispredicted.
        line += data[at] == _NEWLINE
    start[count] = len(data) + 1
    return start[:-1], start[1:] - start[:-1] - 1

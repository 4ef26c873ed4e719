"""A hash index from codes to row numbers, by linear probing.

A slot holds a 31-bit code above the row number plus one, or 0 if empty. So a probe seldom reads a row
that it isn't looking for, and the index can be resized without the rows. The caller compares the rows.
"""

import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.jit import kernel, lean_kernel

CODE_MASK = 2**31 - 1
_ROW_MASK = 2**32 - 1

# The share of slots in use. Probes lengthen quickly beyond it.
LOAD_MAX = 0.8


def fitted(slots: Ints, count: int) -> Ints:
    """An index with the same entries and room for `count` in all."""
    size = 2 ** int(count / LOAD_MAX + 8).bit_length()
    if size <= len(slots):
        return slots
    resized = np.zeros(size, np.int64)
    _copy_entries(slots, resized)
    return resized


@lean_kernel
def probe(slots: Ints, code: int, at: int) -> tuple[int, int]:
    """The next row with this code, or -1, and where to go on. Start with `at = code`."""
    while True:
        slot = slots[at & len(slots) - 1]
        at += 1
        if slot == 0 or slot >> 32 == code:
            return (slot & _ROW_MASK) - 1, at


@lean_kernel
def add_entry(slots: Ints, code: int, row: int) -> None:
    mask, at = len(slots) - 1, code
    while slots[at & mask]:
        at += 1
    slots[at & mask] = code << 32 | row + 1


@kernel
def _copy_entries(source: Ints, target: Ints) -> None:
    for slot in source:
        if slot:
            add_entry(target, slot >> 32, (slot & _ROW_MASK) - 1)

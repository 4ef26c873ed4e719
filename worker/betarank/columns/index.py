"""A hash index from hash codes to row numbers, by linear probing.

The upper half of a slot holds a 31-bit code, and the lower half the row number plus one. An empty slot is 0.
Since the code is in the slot, a probe seldom returns a wrong row, and resizing does not need the rows.
Two rows can share a code, so the caller must check each row that it gets.
"""

import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.jit import kernel, lean_kernel

CODE_MASK = 2**31 - 1
_ROW_MASK = 2**32 - 1

# The share of slots that may be in use. Probes lengthen quickly beyond it.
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

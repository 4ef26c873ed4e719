"""Array types, and arrays that grow."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Records = NDArray[Any]
"""A structured array."""

# Bytes from which an array comes straight from mmap, so that its unused end takes no memory until written.
_MAPPED_BYTES_MIN = 2**20


def with_room(array: NDArray[Any], length: int) -> NDArray[Any]:
    """The array itself if it is long enough, else a longer copy, padded with zeros.

    Padding counts against a limit on address space (`ulimit -v`), so only small arrays more than double.
    """
    if length <= len(array):
        return array
    factor = 4 if 4 * array.nbytes <= _MAPPED_BYTES_MIN else 2
    longer = _zeros(max(length, len(array) * factor), array.dtype)
    longer.view(np.uint8)[: array.nbytes] = array.view(
        np.uint8
    )  # As bytes, since numpy copies records slowly.
    return longer


def as_table(records: Records) -> Ints:
    """The same memory as rows of 64-bit numbers."""
    return records.view(np.int64).reshape(-1, records.itemsize // 8)


def divided_up(counts: Ints, size: int) -> Ints:
    """Each count divided by the size, rounded up."""
    return -(-counts // size)


def numbered(counts: Ints) -> tuple[Ints, Ints]:
    """For groups of these sizes, laid end to end: each member's group, and its number within it.

    >>> numbered(np.array([2, 0, 1]))
    (array([0, 0, 2]), array([0, 1, 0]))
    """
    group = np.arange(len(counts)).repeat(counts)
    return group, np.arange(len(group)) - (counts.cumsum() - counts)[group]


def sums(group: Ints, values: Ints, groups: int) -> Ints:
    """The sum of each group's values. It wraps around at 64 bits."""
    totals = np.zeros(groups, np.int64)
    np.add.at(totals, group, values)
    return totals


def fitting(sizes: Ints, limit: float) -> int:
    """How many of the first sizes add up to no more than the limit, but at least one if there is any.

    >>> fitting(np.array([3, 4, 5]), 7), fitting(np.array([9]), 7)
    (2, 1)
    """
    return min(max(int(sizes.cumsum().searchsorted(limit, side="right")), 1), len(sizes))


def _zeros(length: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    size = length * dtype.itemsize
    if size < _MAPPED_BYTES_MIN:
        return np.zeros(length, dtype)
    try:
        # np.zeros may reuse freed memory, and must then write zeros to all of it.
        return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)
    except OSError as error:  # Callers would take an OSError for a fault of the network or the disk.
        raise MemoryError(f"cannot map {size:,} bytes") from error

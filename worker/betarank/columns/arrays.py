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


def with_room(array: NDArray[Any], length: int) -> NDArray[Any]:
    """The array itself if it is long enough, else a longer copy, padded with zeros.

    The padding takes no memory until it is written, so all but large arrays grow eightfold.
    """
    if length <= len(array):
        return array
    longer = _zeros(max(length, len(array) * (8 if array.nbytes < 2**26 else 2)), array.dtype)
    longer.view(np.uint8)[: array.nbytes] = array.view(np.uint8)  # Records copy field by field otherwise.
    return longer


def _zeros(length: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    size = length * dtype.itemsize
    if size < 2**20:
        return np.zeros(length, dtype)
    # np.zeros may reuse freed memory, which it then has to write, padding and all.
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)

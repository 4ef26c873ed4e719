"""Which partition a thread belongs to."""

from math import gcd

import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.jit import kernel, lean_kernel
from betarank.columns.texts import Texts

_M, _LOW = 0x5BD1E995, 0xFFFFFFFF


@kernel
def partitions_of(threads: Texts, partitions: int) -> Ints:
    """The partition that Kafka's Java producer picks by default for each id as a key."""
    out = np.empty(len(threads.size), np.int64)
    for row in range(len(out)):
        out[row] = (_murmur2(threads, row) & 0x7FFFFFFF) % partitions
    return out


def homes_of(threads: list[bytes], partitions: int) -> list[int]:
    """As `partitions_of`, for lists."""
    return list(partitions_of(Texts.of_bytes(threads), partitions).tolist())


def overlapping(partition: int, count: int, other_count: int) -> range:
    """Where the threads of one of `count` partitions can lie among `other_count`.

    >>> list(overlapping(1, 4, 8)), list(overlapping(1, 4, 6)), list(overlapping(5, 8, 4))
    ([1, 5], [1, 3, 5], [1])
    """
    step = gcd(count, other_count)
    return range(partition % step, other_count, step)


@lean_kernel
def _murmur2(texts: Texts, row: int) -> int:
    data, at, left = texts.data, texts.start[row], max(texts.size[row], 0)
    code = np.int64(0x9747B28C) ^ left
    while left >= 4:
        word = data[at] | data[at + 1] << 8 | data[at + 2] << 16 | data[at + 3] << 24
        word = np.int64(word) * _M & _LOW
        code = (code * _M ^ (word ^ word >> 24) * _M) & _LOW
        at, left = at + 4, left - 4
    for k in range(left):
        code ^= np.int64(data[at + k]) << 8 * k
    if left:
        code = code * _M & _LOW
    code = (code ^ code >> 13) * _M & _LOW
    return int(code ^ code >> 15)

"""Unpacking the records of a batch, with a bound on their size."""

import struct
import threading
from collections.abc import Callable

import cramjam
import numpy as np

# Bytes of records in one batch, unpacked. Producers' default limit is 1 MB, and zstd can pack a gigabyte
# into 40 KB.
UNPACKED_BYTES_MAX = 2**25
# The same for an ordinary batch: twice what producers write by default. Larger ones go one at a time.
ORDINARY_BYTES_MAX = 2**21

# Java's snappy streams start with this and two version numbers. Each block then follows its size.
_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\0", 16


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.buffer = np.empty(ORDINARY_BYTES_MAX, np.uint8).data


def _snappy_into(packed: memoryview, out: memoryview) -> int:
    if packed[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        return cramjam.snappy.decompress_raw_into(packed, out)
    at, filled = _XERIAL_HEADER_BYTES, 0
    while at < len(packed):
        [size] = struct.unpack_from(">I", packed, at)
        filled += cramjam.snappy.decompress_raw_into(packed[at + 4 : at + 4 + size], out[filled:])
        at += 4 + size
    return filled


_scratch = _Scratch()
_CODECS: dict[int, Callable[[memoryview, memoryview], int]] = {
    1: cramjam.gzip.decompress_into,
    2: _snappy_into,
    3: cramjam.lz4.decompress_into,
    4: cramjam.zstd.decompress_into,
}


def decompress(codec: int, packed: memoryview, *, large: bool) -> memoryview | None:
    """A batch's records, or None if they pass the limit for a large batch, or else for an ordinary one.

    Brokers unpack each batch before they accept it, so its size is all that can be wrong with it.
    """
    if not codec:
        return packed if large or len(packed) <= ORDINARY_BYTES_MAX else None
    # A new buffer takes memory only as far as it is used.
    buffer = np.empty(UNPACKED_BYTES_MAX, np.uint8).data if large else _scratch.buffer
    try:
        records = buffer[: _CODECS[codec](packed, buffer)]
    except cramjam.DecompressionError:
        return None
    return records if large else memoryview(bytearray(records))

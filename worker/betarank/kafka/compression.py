"""Decompressing the records of a batch, with a bound on their size."""

import struct
import threading
from collections.abc import Callable

import cramjam
import numpy as np

# Bytes of records in one batch, decompressed. Producers' default limit is 1 MB, but zstd can compress a
# gigabyte into 40 KB.
UNPACKED_BYTES_MAX = 2**25
# The same for an "ordinary" batch: twice what producers write by default. A batch above this is "large", and
# `FetchMemory` lets only one of those be decompressed at a time.
ORDINARY_BYTES_MAX = 2**21

# Java's snappy streams start with this and two version numbers. Then come blocks, each after its size.
_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\0", 16


class _Scratch(threading.local):
    """A buffer that each Python thread reuses for all its ordinary batches."""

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
    """A batch's records, or None if they exceed the limit: that of a large batch, or of an ordinary one.

    Brokers decompress each batch before they accept it, so an error here can only mean a full buffer.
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

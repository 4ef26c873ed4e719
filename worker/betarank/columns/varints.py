"""Numbers in few bytes: zigzag varints, as in Kafka's records and in Protocol Buffers."""

import numpy as np

from betarank.columns.arrays import Bytes, Ints
from betarank.columns.jit import lean_kernel

VARINT_BYTES_MAX = 10


@lean_kernel
def get_varint(data: Bytes, at: int) -> tuple[int, int]:
    """The number at `data[at]`, and where it ends."""
    value = shift = 0
    while 0 <= at < len(data):
        byte = np.int64(data[at])
        value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1  # type: ignore[assignment]
        if byte < 0x80:
            break
    return (value >> 1 & 2**63 - 1) ^ -(value & 1), at


@lean_kernel
def put_varint(out: Bytes, at: int, number: int) -> int:
    value = number << 1 ^ number >> 63
    while value & ~0x7F:
        out[at], value, at = value & 0x7F | 0x80, value >> 7 & 2**57 - 1, at + 1
    out[at] = value
    return at + 1


@lean_kernel
def put_fields(out: Bytes, at: int, fields: Ints) -> int:
    """Write a bit mask with a bit for each field that is not 0, and then those fields.

    So a later release can add fields at the end, and they read as 0 in what an earlier one wrote.
    """
    mask = 0
    for bit in range(len(fields)):
        mask |= (fields[bit] != 0) << bit
    at = put_varint(out, at, mask)
    for field in fields:
        if field:
            at = put_varint(out, at, field)
    return at


@lean_kernel
def get_fields(data: Bytes, at: int, fields: Ints) -> int:
    mask, at = get_varint(data, at)
    for bit in range(len(fields)):
        fields[bit] = 0
        if mask >> bit & 1:
            fields[bit], at = get_varint(data, at)
    return at

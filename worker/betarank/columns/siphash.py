"""SipHash-1-3 with 128 bits of output: a keyed hash, so nobody can pick texts that collide."""

import numpy as np

from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts, word_of

_U = np.uint64
_State = tuple[np.uint64, np.uint64, np.uint64, np.uint64]


@lean_kernel
def siphash(secret: tuple[int, int], texts: Texts, row: int) -> tuple[int, int]:
    """The hash as two signed 64-bit numbers."""
    k0, k1 = _U(np.int64(secret[0])), _U(np.int64(secret[1]))  # numpy would refuse a negative Python int.
    v = (
        k0 ^ _U(0x736F6D6570736575),
        k1 ^ _U(0x646F72616E646F6D ^ 0xEE),
        k0 ^ _U(0x6C7967656E657261),
        k1 ^ _U(0x7465646279746573),
    )
    size = texts.size[row]
    for at in range(0, size + 1, 8):
        word = word_of(texts, row, at) | _U(size << 56 if at + 8 > size else 0)
        v = _round((v[0], v[1], v[2], v[3] ^ word))
        v = (v[0] ^ word, v[1], v[2], v[3])
    v = _round(_round(_round((v[0], v[1], v[2] ^ _U(0xEE), v[3]))))
    low = v[0] ^ v[1] ^ v[2] ^ v[3]
    v = _round(_round(_round((v[0], v[1] ^ _U(0xDD), v[2], v[3]))))
    return np.int64(low), np.int64(v[0] ^ v[1] ^ v[2] ^ v[3])  # type: ignore[return-value]


@lean_kernel
def _round(v: _State) -> _State:
    a, c = v[0] + v[1], v[2] + v[3]
    b, d = _rotate(v[1], 13) ^ a, _rotate(v[3], 16) ^ c
    a, c = _rotate(a, 32) + d, c + b
    return a, _rotate(b, 17) ^ c, _rotate(c, 32), _rotate(d, 21) ^ a


@lean_kernel
def _rotate(word: np.uint64, bits: int) -> np.uint64:
    return word << _U(bits) | word >> _U(64 - bits)

"""The Bloom filter of a run of voters. Most votes are new, and it tells so without reading the run.

It is a split block Bloom filter, as in Parquet: an entry sets one bit in each of its block's eight words. At
two bytes an entry, about one look-up in 800 is a false positive.
"""

import numpy as np
from numpy.typing import NDArray

from betarank.columns.arrays import Records
from betarank.columns.jit import lean_kernel
from betarank.state.entries import SLOT_BITS, code_of, slot_of

Words = NDArray[np.uint32]

BLOCK_ENTRIES, BLOCK_WORDS, BLOCK_BYTES = 16, 8, 32


@lean_kernel
def block_of(entry: Records, blocks: int) -> int:
    """The entry's block in a filter of so many. Blocks rise with slots, so sorted entries read in order."""
    return slot_of(entry) * blocks >> SLOT_BITS


@lean_kernel
def add_to_filter(words: Words, block: int, entry: Records) -> None:
    code = code_of(entry)
    for word in range(BLOCK_WORDS):
        words[np.uint64(block * BLOCK_WORDS + word)] |= _bit(code, word)


@lean_kernel
def may_hold(words: Words, block: int, entry: Records) -> bool:
    code, lacking = code_of(entry), np.uint32(0)
    for word in range(BLOCK_WORDS):
        lacking = np.uint32(lacking | _bit(code, word) & ~words[np.uint64(block * BLOCK_WORDS + word)])
    return not lacking


@lean_kernel
def _bit(code: int, word: int) -> np.uint32:
    """The bit that a code sets in this word. Each word uses five of the 40 bits below the code's slot."""
    return np.uint32(1 << (code >> 5 * word & 31))

"""Fails unless kernels check their indices. Only the bounds-checked round of `run.py test` runs it.

It must lie outside the folders of that round: there pytest would go by the file's name, and leave it out.
"""

import numpy as np
import pytest

from betarank.columns.texts import Texts, compare_texts


def test_kernels_refuse_to_read_past_an_array():
    texts = Texts(np.zeros(8, np.uint8)[:1], np.array([0]), np.array([2]))
    with pytest.raises(IndexError):
        compare_texts(texts, 0, texts, 0)
    with pytest.raises(IndexError):
        texts.joined()  # The read is in a kernel that is inlined into another.

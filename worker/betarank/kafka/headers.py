"""Records' headers as columns, for when there are too many to parse one by one."""

import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.jit import kernel
from betarank.columns.texts import ABSENT, Texts, equal_texts
from betarank.columns.varints import get_varint


def header_columns(headers: Texts, names: list[str]) -> list[Texts]:
    """For each name, every record's value of the last header of that name, or an absent text."""
    return [Texts(headers.data, *found) for found in _find(headers, Texts.of(names))]


@kernel
def _find(headers: Texts, names: Texts) -> Ints:
    """For each name, two rows: where that header's value starts in each record, and its size."""
    data, found = headers.data, np.zeros((len(names.size), 2, len(headers.size)), np.int64)
    name = Texts(data, np.zeros(1, np.int64), np.zeros(1, np.int64))
    for row in range(len(headers.size)):
        end = headers.start[row] + headers.size[row]
        _, at = get_varint(data, headers.start[row])  # Skip the count of headers.
        for number in range(len(names.size)):
            found[number, 1, row] = ABSENT
        while at < end:
            name.size[0], name.start[0] = get_varint(data, at)
            size, start = get_varint(data, name.start[0] + max(name.size[0], 0))
            at = start + max(size, 0)
            if not name.start[0] < at <= end:
                raise ValueError("a header runs past the end of its record")
            for number in range(len(names.size)):
                if names.size[number] == name.size[0] and equal_texts(names, number, name, 0):
                    found[number, 0, row], found[number, 1, row] = start, size
    return found

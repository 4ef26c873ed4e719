"""The limit on nesting, checked before the JSON library recurses."""

import numpy as np

from betarank.columns.arrays import Flags
from betarank.columns.jit import kernel
from betarank.columns.texts import Texts
from betarank.events.limits import NESTING_MAX

_QUOTE, _BACKSLASH, _OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\[]{}'


@kernel
def nest_too_deeply(values: Texts) -> Flags:
    too_deep = np.zeros(len(values.size), np.bool_)
    for row in np.flatnonzero(values.size > NESTING_MAX):
        depth, in_string, escaped = 0, False, False
        for byte in values.data[values.start[row] : values.start[row] + values.size[row]]:
            if in_string:
                in_string, escaped = escaped or byte != _QUOTE, not escaped and byte == _BACKSLASH
            else:
                in_string = byte == _QUOTE
                depth += (byte in (_OPEN_ARRAY, _OPEN_OBJECT)) - (byte in (_CLOSE_ARRAY, _CLOSE_OBJECT))
                too_deep[row] |= depth > NESTING_MAX
    return too_deep

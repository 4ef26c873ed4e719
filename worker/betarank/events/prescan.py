"""A first look at JSON values, for what msgspec must not be given: deep nesting, and very long numbers."""

import numpy as np

from betarank.columns.arrays import Flags
from betarank.columns.jit import kernel
from betarank.columns.texts import Texts
from betarank.events.limits import EVENT_BYTES_MAX, ID_BYTES_MAX, NESTING_MAX

_QUOTE, _BACKSLASH, _OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT, _ZERO, _NINE = b'"\\[]{}09'


@kernel
def prescan(values: Texts) -> tuple[Flags, Flags, bool]:
    """Which values nest too deeply, which hold a number too long for an id, and whether they can be joined.

    They can be joined, and so decoded in one call, if none is flagged or too large and each is in braces.
    """
    too_deep, long_number = np.zeros((2, len(values.size)), np.bool_)
    can_join = True
    for row, size in enumerate(values.size):
        start = values.start[row]
        can_join = can_join and 2 <= size <= EVENT_BYTES_MAX and values.data[start] == _OPEN_OBJECT
        can_join = can_join and values.data[start + size - 1] == _CLOSE_OBJECT
        if size <= min(NESTING_MAX, ID_BYTES_MAX):
            continue
        depth, digits, in_string, escaped = 0, 0, False, False
        for byte in values.data[start : start + size]:
            if in_string:
                in_string, escaped = escaped or byte != _QUOTE, not escaped and byte == _BACKSLASH
            else:
                in_string = byte == _QUOTE
                depth += (byte in (_OPEN_ARRAY, _OPEN_OBJECT)) - (byte in (_CLOSE_ARRAY, _CLOSE_OBJECT))
                digits = digits + 1 if _ZERO <= byte <= _NINE else 0
                too_deep[row] |= depth > NESTING_MAX
                long_number[row] |= digits > ID_BYTES_MAX
        can_join = can_join and not (too_deep[row] or long_number[row])
    return too_deep, long_number, can_join

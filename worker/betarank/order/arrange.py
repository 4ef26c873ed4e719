"""Putting rows in order once, under any method."""

import numpy as np

from betarank.beta.tally import prior_votes
from betarank.columns.arrays import Flags, Floats, Ints
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.order.expected_rank import expected_rank_keys
from betarank.order.groups import Groups
from betarank.order.keys import sort_weight
from betarank.order.methods import KEYED, Method
from betarank.order.thompson import thompson_keys

_BYTE_BITS = 9  # An id's end sorts before any byte, and so needs a value of its own.


def arrange(method: Method, ids: Texts, group: Ints, up: Ints, down: Ints, pinned: Flags) -> Ints:
    """All row numbers, by ascending group and then in the published order."""
    if method.name in KEYED:
        # Most comments share a few tallies, and one row can stand for all that are like it.
        rows, stand_in = _stand_ins(group, up, down, pinned)
        groups, dense = Groups(method), np.unique(group[rows], return_inverse=True)[1]
        groups.update(ids.take(rows), np.arange(len(rows)), dense, up[rows], down[rows], pinned[rows])
        key, weight = groups.sort_values(np.arange(len(rows)))
        level = _levels(group[rows], ~pinned[rows], -key, -weight)[stand_in]
    else:
        prior_up, prior_down = prior_votes(method.prior)
        up, down, weight = up + prior_up, down + prior_down, np.empty_like(up)
        _write_weights(up, down, weight)
        level = _levels(group, ~pinned, -_view_keys(method, ids, 2 * group + pinned, up, down), -weight)
    return _by_level_and_id(level, ids)


def _view_keys(method: Method, ids: Texts, lists: Ints, up: Ints, down: Ints) -> Floats:
    """Keys under the methods that depend on more than a comment's own tally."""
    if method.name == "thompson":
        return thompson_keys(up, down, ids, method.seed)
    keys, by_list = np.zeros(len(up)), np.argsort(lists, kind="stable")
    for rows in np.split(by_list, np.flatnonzero(np.diff(lists[by_list])) + 1):
        if len(rows) > 1:
            keys[rows] = expected_rank_keys(up[rows], down[rows])
    return keys


def _stand_ins(group: Ints, up: Ints, down: Ints, pinned: Flags) -> tuple[Ints, Ints]:
    """Some rows, and for every row the index of one of them that equals it in all four columns.

    A row whose hash collides with a different one's stands for itself, which costs only time.
    """
    own = np.arange(len(up))
    slot = (((2 * group + pinned) * 0x2545F491 + up) * 0x5851F42D + down) % (len(up) | 1)
    last = np.empty(len(up) + 1, np.int64)
    last[slot] = own
    other = last[slot]
    equal = (group[other] == group) & (up[other] == up) & (down[other] == down) & (pinned[other] == pinned)
    other = np.where(equal, other, own)
    chosen = other == own
    return np.flatnonzero(chosen), np.cumsum(chosen)[other] - 1


def _levels(*columns: Ints | Floats | Flags) -> Ints:
    """Number the distinct rows of some columns in ascending order, the first column counting most."""
    order = np.lexsort(columns[::-1])
    rises, level = np.zeros(len(order), bool), np.empty(len(order), np.int64)
    for column in columns:
        values = column[order]
        rises[1:] |= values[1:] != values[:-1]
    level[order] = np.cumsum(rises)
    return level


def _by_level_and_id(level: Ints, ids: Texts) -> Ints:
    """Sort integers that hold a level and the next few bytes of an id, again for the rows that still tie."""
    order, open_places, depth = np.arange(len(level)), np.arange(len(level)), 0
    while len(open_places):
        rows = order[open_places]
        width = (63 - int(level.max()).bit_length()) // _BYTE_BITS
        _append_bytes(level, ids, rows, depth, width)
        by_code, depth = np.argsort(level), depth + width
        order[open_places], code = rows[by_code], level[by_code]
        same = np.concatenate([[False], code[1:] == code[:-1], [False]])
        tied = (same[1:] | same[:-1]) & (code % 2**_BYTE_BITS > 0)  # Ids that have ended are equal.
        open_places, level = open_places[tied], np.cumsum(~same[:-1][tied])
    return order


@lean_kernel
def _append_bytes(code: Ints, ids: Texts, rows: Ints, depth: int, width: int) -> None:
    for at in range(len(rows)):
        start, size = ids.start[rows[at]], ids.size[rows[at]]
        for k in range(depth, depth + width):
            code[at] = (code[at] << _BYTE_BITS) + (ids.data[start + k] + 1 if k < size else 0)


@lean_kernel
def _write_weights(up: Ints, down: Ints, out: Ints) -> None:
    for at in range(len(out)):
        out[at] = sort_weight(up[at], down[at])

"""Putting rows in order once, under any method."""

import numpy as np

from betarank.beta.tally import prior_votes
from betarank.columns.arrays import Flags, Floats, Ints, Records
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.order.created import UNDATED
from betarank.order.expected_rank import expected_rank_keys
from betarank.order.forest import Forest
from betarank.order.groups import Groups, Places
from betarank.order.keys import sort_key, sort_radius, sort_weight
from betarank.order.methods import KEYED, SORT_MENU, Method
from betarank.order.sort_menu import menu_keys
from betarank.order.thompson import thompson_keys

_BYTE_BITS = 9  # An id's end sorts before any byte, and so needs a value of its own.


def arrange(method: Method, ids: Texts, places: Places) -> Ints:
    """All row numbers, by ascending group and then in the published order."""
    group, up, down, pinned, created = places
    lists = 2 * group + ~pinned  # A group has two lists: its pinned rows, and then the rest.
    if method.name in KEYED:
        # Most comments share a few tallies, so only one row is ranked for each distinct tally of a list.
        rows, stand_in = _stand_ins(lists, up, down)
        lists, up, down = lists[rows], up[rows], down[rows]
        level = _levels(_keyed_order(method, ids.take(rows), lists, up, down), lists, up, down)[stand_in]
    else:
        prior_up, prior_down = (0, 0) if method.name in SORT_MENU else prior_votes(method.prior)
        up, down, weight = up + prior_up, down + prior_down, np.zeros_like(up)
        if method.name not in ("new", "old"):  # Votes never move a comment under these.
            _write_weights(up, down, weight)
        if method.name in SORT_MENU:
            key = menu_keys(method.name, up, down, created)
        elif method.name == "thompson":
            key = thompson_keys(up, down, ids, method.seed)
        else:
            key = expected_rank_keys(lists, up, down)
        level = _levels(np.lexsort((-weight, -key, lists)), lists, key, weight)
    if (created != UNDATED).any():
        level = _levels(np.lexsort((created, level)), level, created)
    return _by_level_and_id(level, ids)


def _keyed_order(method: Method, ids: Texts, lists: Ints, up: Ints, down: Ints) -> Ints:
    """Sort by key, and then let `Groups` reorder the few rows that have a near tie, as a worker would."""
    key, radius, crowded = np.empty(len(up)), np.empty(len(up)), np.zeros(len(up), bool)
    _write_keys(Forest.empty(method).head, up, down, key, radius)
    order = np.argsort(-key)
    order = order[np.argsort(lists[order], kind="stable")]
    _flag_crowded(lists[order], key[order], radius[order], crowded)
    rows, groups = order[crowded], Groups(method)
    numbers, group = np.unique(lists[rows], return_inverse=True)
    places = Places(group, up[rows], down[rows], np.zeros(len(rows), bool), np.zeros_like(rows))
    groups.update(ids.take(rows), np.arange(len(rows)), places)
    order[crowded] = rows[groups.best(np.arange(len(numbers)), len(rows))[0]]
    return order


def _stand_ins(lists: Ints, up: Ints, down: Ints) -> tuple[Ints, Ints]:
    """Pick a row for each distinct (list, up, down). Returns the picks, and each row's index among them.

    It hashes rather than sorts. A row whose hash collides with a different row's is picked as well, which
    costs only time.
    """
    own = np.arange(len(up))
    slot = ((lists * 0x2545F491 + up) * 0x5851F42D + down) % (len(up) | 1)
    last = np.empty(len(up) + 1, np.int64)
    last[slot] = own
    other = last[slot]
    equal = (lists[other] == lists) & (up[other] == up) & (down[other] == down)
    other = np.where(equal, other, own)
    chosen = other == own
    return np.flatnonzero(chosen), np.cumsum(chosen)[other] - 1


def _levels(order: Ints, *columns: Ints | Floats) -> Ints:
    """Number the rows in this order. Neighbours that are equal in all the columns share a number."""
    rises, level = np.zeros(len(order), bool), np.empty(len(order), np.int64)
    for column in columns:
        values = column[order]
        rises[1:] |= values[1:] != values[:-1]
    level[order] = np.cumsum(rises)
    return level


def _by_level_and_id(level: Ints, ids: Texts) -> Ints:
    """The rows by level and then by id.

    Each round sorts integers that hold a row's level and the next few bytes of its id. Only the rows that
    still tie go on to the next round.
    """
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


@lean_kernel
def _write_keys(heads: Records, up: Ints, down: Ints, key: Floats, radius: Floats) -> None:
    head = heads[0]
    for at in range(len(key)):
        tally = up[at] + head["prior_up"], down[at] + head["prior_down"]
        key[at] = sort_key(head["method"], head["z"], *tally)
        radius[at] = sort_radius(head["method"], key[at], *tally)


@lean_kernel
def _flag_crowded(lists: Ints, key: Floats, radius: Floats, crowded: Flags) -> None:
    """The rows are sorted by list and falling key. Flag those whose reach overlaps another's."""
    low, high = np.inf, -np.inf
    for at in range(1, len(key)):
        low = min(low, key[at - 1] - radius[at - 1]) if lists[at - 1] == lists[at] else np.inf
        crowded[at] = key[at] + radius[at] >= low
    for at in range(len(key) - 2, -1, -1):
        high = max(high, key[at + 1] + radius[at + 1]) if lists[at + 1] == lists[at] else -np.inf
        crowded[at] |= key[at] - radius[at] <= high

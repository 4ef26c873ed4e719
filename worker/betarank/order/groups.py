"""Many ranked lists over one set of rows, kept in the published order as rows change."""

from typing import NamedTuple

import numpy as np

from betarank.beta.median import series_odds
from betarank.columns.arrays import Flags, Floats, Ints, Records
from betarank.columns.jit import lean_kernel
from betarank.columns.texts import Texts
from betarank.errors import BadInput
from betarank.order.forest import Forest
from betarank.order.keys import sort_weight
from betarank.order.members import move, write_best, write_rows
from betarank.order.methods import KEYED, Method
from betarank.order.stretches import deal_queued

# Rows moved in one call. Each may need a new tally, and room for those is made beforehand.
_ROWS_AT_ONCE = 2048
# Upvotes from which many distinct tallies can round to one key, so that sorting by upvotes too is worthwhile.
_SHARED_KEYS_FROM = 10**6


class Places(NamedTuple):
    """For each of some rows, everything but its id that decides where it stands."""

    group: Ints  # -1 for none.
    up: Ints
    down: Ints
    pinned: Flags
    created: Ints

    def take(self, which: Ints | slice) -> "Places":
        return Places._make(column[which] for column in self)


class Moved(NamedTuple):
    """What an update did besides moving the rows that it was given."""

    rows: Ints  # Other rows, whose sort values may have changed through an upset.
    resized: Ints  # Groups whose size changed.
    changed: Ints  # Those, and groups in whose best `top` a row, the order, a tally or a pin changed.


class Groups:
    """The caller numbers the rows and groups. The numbers index arrays, and may be used again once free.

    A changed row costs O(log n) steps, plus its near ties. An update deals each stretch that it touches once.

    >>> groups, ids, rows = Groups(Method()), Texts.of(["a", "b", "c"]), np.arange(3)
    >>> up, down = np.array([4, 24, 1]), np.array([0, 3, 0])
    >>> places = Places(np.array([0, 0, 1]), up, down, np.zeros(3, bool), np.zeros(3, int))
    >>> groups.update(ids, rows, places).changed
    array([0, 1])
    >>> groups.best(np.array([0, 1]), 10)
    (array([1, 0, 2]), array([2, 1]))
    """

    def __init__(self, method: Method, top: int = 100) -> None:
        self._forest = keyed_forest(method)
        self._top, self._rows = top, 0

    @property
    def nbytes(self) -> int:
        """Roughly the memory of the records in use."""
        forest, tallies = self._forest, int(self._forest.head["used"][0])
        return self._rows * forest.rows.itemsize + tallies * forest.tallies.itemsize + forest.groups.nbytes

    @property
    def crowded(self) -> bool:
        """Whether NEAR_PLACES_MAX may have affected the order of any group so far."""
        return bool(self._forest.groups["crowded"].any())

    def update(self, ids: Texts, rows: Ints, places: Places) -> Moved:
        """Add, move or remove these rows, each of which may occur once. `ids` is indexed by row number."""
        group, up, down = places[:3]
        self._rows = max(self._rows, int(rows.max(initial=0)) + 1)
        self._forest = self._forest.with_room(int(group.max(initial=0)) + 1, self._rows, 0)
        alters, touched = np.empty(len(rows), bool), np.empty(2 * len(rows), np.int64)
        touched = touched[: _survey(self._forest, rows, places, alters, touched)]
        old_size = self.sizes(touched)
        # A group's list ends early at a stale row, which shows that its top is about to change.
        old_best, read = self.best(touched, self._top)
        self._forest.rows["stale"][rows + 1] = False

        altered = np.flatnonzero(alters)
        if self._forest.groups["crowded"][touched].any():
            self._leave_crowds(ids, rows[altered])
        key = np.empty(len(altered))
        _write_rough_keys(self._forest, up[altered], down[altered], key)
        altered = altered[_in_key_order(group[altered], key, up[altered])]
        self._move(ids, rows[altered], places.take(altered))
        others = self._deal()
        if len(others):
            others = others[~np.isin(others, rows)]

        resized = self.sizes(touched) != old_size
        changed = resized | (read < np.minimum(old_size, self._top))
        same = np.flatnonzero(~changed)
        differs = old_best[np.repeat(~changed, read)] != self.best(touched[same], self._top)[0]
        changed[np.repeat(same, read[same])[differs]] = True
        return Moved(others, touched[resized], touched[changed])

    def best(self, groups: Ints, count: int) -> tuple[Ints, Ints]:
        """The best `count` rows of each group in the published order, end to end, and how many each has."""
        counts = np.minimum(self.sizes(groups), count)
        rows = np.empty(counts.sum(), np.int64)
        return rows[: _write_groups(self._forest, groups, counts, rows)], counts

    def sizes(self, groups: Ints) -> Ints:
        sizes = np.zeros(len(groups), np.int64)
        _write_sizes(self._forest.groups, groups, sizes)
        return sizes

    def sort_values(self, rows: Ints) -> tuple[Floats, Ints]:
        """Keys and weights: the published order is by (pinned, key, weight) descending, then age and id.

        They depend only on what the group holds now, not on its history. A row in no group gets zeros.
        """
        key, weight = np.zeros(len(rows)), np.zeros(len(rows), np.int64)
        _write_sort_values(self._forest, rows, key, weight)
        return key, weight

    def _leave_crowds(self, ids: Texts, rows: Ints) -> None:
        """Take out those of the rows that are in crowded groups, in the order of their old tallies.

        Leaving in the order of their new tallies would take several times as long.
        """
        forest = self._forest
        nodes = forest.rows["tally"][rows + 1]
        chosen = forest.groups["crowded"][forest.tallies["group"][nodes]] & (nodes > 0)
        group, key, up = (forest.tallies[name][nodes[chosen]] for name in ("group", "key", "up"))
        rows, zeros = rows[chosen][_in_key_order(group.astype(np.int64), key, up)], np.zeros_like(up)
        self._move(ids, rows, Places(zeros - 1, zeros, zeros, zeros > 0, zeros))

    def _move(self, ids: Texts, rows: Ints, places: Places) -> None:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            self._forest = self._forest.with_room(0, 0, len(rows[some]))
            _move_all(self._forest, ids, rows[some], places.take(some))

    def _deal(self) -> Ints:
        """Restore the order, and return the rows that were dealt other places."""
        forest = self._forest
        deal_queued(forest)
        # This has room for all rows, but only the part that is written takes memory.
        redealt = np.empty(len(forest.rows) if forest.head["redealt"][0] else 0, np.int64)
        return redealt[: _write_redealt(forest, redealt)]


def keyed_forest(method: Method) -> Forest:
    if method.name not in KEYED:
        raise BadInput(f"a {method.name} ranking can't be kept incrementally: choose from {', '.join(KEYED)}")
    return Forest.empty(method)


def _in_key_order(group: Ints, key: Floats, up: Ints) -> Ints:
    """Indices by group and then key, which is the fastest order in which to move rows.

    Successive rows then visit the same tree nodes, which stay in the CPU's cache. And a long run of near ties
    changes only at its end, where a tally has the fewest neighbours.
    """
    by_key = np.lexsort((up, key)) if up.max(initial=0) > _SHARED_KEYS_FROM else np.argsort(key)
    # A stable sort by group, several times as fast as numpy's own.
    places: Ints = np.sort(group[by_key] << 32 | np.arange(len(key))) & 2**32 - 1
    return by_key[places]


@lean_kernel
def _write_sizes(records: Records, groups: Ints, sizes: Ints) -> None:
    for at, group in enumerate(groups):
        if 0 <= group < len(records):
            sizes[at] = records[group]["size"]


@lean_kernel
def _write_rough_keys(forest: Forest, up: Ints, down: Ints, key: Floats) -> None:
    head = forest.head[0]
    for at in range(len(key)):
        key[at] = series_odds(up[at] + head["prior_up"] + 1.0, down[at] + head["prior_down"] + 1.0)


@lean_kernel
def _survey(forest: Forest, rows: Ints, places: Places, alters: Flags, touched: Ints) -> int:
    """Find out what an update will do, before any row moves.

    It sets `alters` for each row that will change at all, and `stale` on each that will change its tally, pin
    or group. It writes the groups concerned to `touched`, and returns their number.
    """
    head, touched_count = forest.head[0], 0
    group, up, down, pinned, created = places
    for at in range(len(rows)):
        row = forest.rows[rows[at] + 1]
        old = forest.tallies[row["tally"]]
        old_group = np.int64(old["group"]) if row["tally"] else -1
        same_tally = old["up"] == up[at] + head["prior_up"] and old["down"] == down[at] + head["prior_down"]
        stays = old_group == group[at] and same_tally and old["pinned"] == pinned[at]
        row["stale"] = old_group >= 0 and not stays
        alters[at] = (
            row["stale"] or old_group != group[at] or (old_group >= 0 and row["created"] != created[at])
        )
        if alters[at]:
            for number in (old_group, group[at]):
                if number >= 0 and not forest.groups[number]["touched"]:
                    forest.groups[number]["touched"], touched[touched_count] = True, number
                    touched_count += 1
    for at in range(touched_count):
        forest.groups[touched[at]]["touched"] = False
    return touched_count


@lean_kernel
def _move_all(forest: Forest, ids: Texts, rows: Ints, places: Places) -> None:
    group, up, down, pinned, created = places
    for at in range(len(rows)):
        move(forest, ids, rows[at], group[at], up[at], down[at], pinned[at], created[at])


@lean_kernel
def _write_groups(forest: Forest, groups: Ints, counts: Ints, out: Ints) -> int:
    at = 0
    for i in range(len(groups)):
        if counts[i]:
            counts[i] = write_best(forest, groups[i], out, at, at + counts[i]) - at
            at += counts[i]
    return at


@lean_kernel
def _write_redealt(forest: Forest, out: Ints) -> int:
    at = 0
    for i in range(forest.head[0]["redealt"]):
        at, _ = write_rows(forest, forest.redealt[i], out, at, len(out))
    return at


@lean_kernel
def _write_sort_values(forest: Forest, rows: Ints, key: Floats, weight: Ints) -> None:
    for at in range(len(rows)):
        if rows[at] + 1 < len(forest.rows):
            place = forest.tallies[forest.tallies[forest.rows[rows[at] + 1]["tally"]]["place"]]
            key[at], weight[at] = place["key"], sort_weight(place["up"], place["down"])

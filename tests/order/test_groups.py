import random
from collections import Counter
from itertools import combinations, pairwise, permutations

import numpy as np
import pytest

from betarank.columns.texts import Texts
from betarank.order.created import UNDATED
from betarank.order.groups import Groups, Places
from betarank.order.methods import Method
from tests.order.crowds import odds, pool
from tests.order.invariants import check
from tests.reference_order import published_order, verdict

ROWS, GROUPS = 60, 3
EVERY_GROUP = np.arange(GROUPS + 1)


def update(groups, names, changes):
    """`changes` maps a row to (group, up, down, pinned), and perhaps `created` after those."""
    dated = [(*change, UNDATED)[:5] for change in changes.values()]
    group, up, down, pinned, created = np.array(dated, np.int64).reshape(-1, 5).T.copy()
    places = Places(group, up, down, pinned > 0, created)
    return groups.update(Texts.of(names), np.array(list(changes), np.int64), places)


def expected_lists(names, state):
    lists = [[] for _ in EVERY_GROUP]
    for group in EVERY_GROUP:
        for pinned in (1, 0):
            tallies = {
                names[row]: now[1:3] for row, now in state.items() if (now[0], now[3]) == (group, pinned)
            }
            lists[group] += map(names.index, published_order(tallies, {names[r]: state[r][4] for r in state}))
    return lists


def listed(groups, count):
    rows, counts = groups.best(EVERY_GROUP, count)
    return [part.tolist() for part in np.split(rows, np.cumsum(counts)[:-1])]


def sort_values(groups, rows):
    key, weight = groups.sort_values(np.array(list(rows), np.int64))
    return dict(zip(rows, zip(key.tolist(), weight.tolist(), strict=True), strict=True))


def random_changes(chooser, tallies, state):
    changes = {}
    for row in chooser.sample(range(ROWS), chooser.choice([0, 1, 1, 1, 2, 3, 8, ROWS])):
        group, up, down, pinned, created = state.get(row, (0, *chooser.choice(tallies), 0, UNDATED))
        if chooser.random() < 0.7:
            up, down = chooser.choice(tallies)
        if chooser.random() < 0.3:
            group = chooser.choice([-1, -1, 0, 0, 0, 1, 2])
        if chooser.random() < 0.15:
            pinned = int(chooser.random() < 0.4)
        if chooser.random() < 0.2:
            created = chooser.randrange(4)
        changes[row] = group, up, down, pinned, created
    return changes


@pytest.mark.parametrize("seed", range(30))
def test_any_history_gives_the_order_from_scratch_and_says_what_moved(seed):
    chooser, tallies, top = random.Random(seed), pool(seed), [1, 4, 100][seed % 3]
    names = [f"c{row}" for row in range(ROWS)]
    groups, state, lists = Groups(Method(), top), {}, expected_lists(names, {})
    for step in range(80):
        old_state, old_lists, old_values = state, lists, sort_values(groups, state)
        changes = random_changes(chooser, tallies, state)
        for row in changes.keys() - state.keys():  # A row number comes back as another comment.
            names[row] = f"{chooser.choice('abé')}{step}-{row}"
        moved = update(groups, names, changes)
        state = {row: now for row, now in (state | changes).items() if now[0] >= 0}
        lists, values = expected_lists(names, state), sort_values(groups, state)

        check(groups, names)
        assert listed(groups, ROWS) == lists
        assert listed(groups, 3) == [rows[:3] for rows in lists]
        assert groups.sizes(EVERY_GROUP).tolist() == [len(rows) for rows in lists]
        for rows in lists:
            by_id = sorted(rows, key=lambda row: (state[row][4], names[row]))
            assert sorted(by_id, key=lambda row: (state[row][3], values[row]), reverse=True) == rows
        fresh = Groups(Method())
        update(fresh, names, state)
        assert values == sort_values(fresh, state)

        others = state.keys() - changes.keys()
        assert {row for row in others if values[row] != old_values[row]} <= set(moved.rows) <= others
        assert len(set(moved.rows)) == len(moved.rows)
        resized = [group for group in EVERY_GROUP if len(lists[group]) != len(old_lists[group])]
        assert sorted(moved.resized) == resized
        assert sorted(moved.changed) == [
            group
            for group in EVERY_GROUP
            if group in resized
            or [(row, state[row][1:4]) for row in lists[group][:top]]
            != [(row, old_state[row][1:4]) for row in old_lists[group][:top]]
        ]


def test_the_histories_draw_on_ties_upsets_and_cycles():
    found = Counter()
    for seed in range(5):
        tallies = sorted(set(pool(seed)), key=odds, reverse=True)
        found.update(verdict(a, b) for a, b in combinations(tallies, 2))
        found["cycles"] += sum(
            verdict(a, b) == verdict(b, c) == verdict(c, a) == 1 for a, b, c in permutations(tallies, 3)
        )
    assert min(found[0], found[-1], found["cycles"]) >= 10


def test_memory_is_used_again():
    groups, names = Groups(Method()), [f"c{row}" for row in range(ROWS)]
    sizes = []
    for step in range(100):
        update(groups, names, {row: (0, ROWS * step + row, row, 0) for row in range(ROWS)})
        sizes.append(groups.nbytes)
    assert sizes[-1] == sizes[3]


def test_groups_and_rows_never_seen_are_empty():
    groups, far = Groups(Method()), np.array([0, 10**6])
    assert [len(part) for part in update(groups, ["a"], {0: (-1, 0, 0, 0)})] == [0, 0, 0]
    assert groups.sizes(far).tolist() == groups.best(far, 5)[1].tolist() == [0, 0]
    assert [part.tolist() for part in groups.sort_values(far)] == [[0, 0], [0, 0]]


@pytest.mark.parametrize("seed", range(3))
def test_a_large_update_ends_as_its_parts_do_one_by_one(seed):
    chooser, tallies, names = random.Random(seed), pool(seed), [f"c{row}" for row in range(6000)]
    whole, parts, state = Groups(Method()), Groups(Method()), {}
    for _ in range(3):
        rows, before = chooser.sample(range(6000), 5000), sort_values(whole, state)
        changes = {row: (chooser.randrange(-1, 300), *chooser.choice(tallies), 0) for row in rows}
        moved = update(whole, names, changes)
        for start in range(0, 5000, 500):
            update(parts, names, {row: changes[row] for row in rows[start : start + 500]})
        state |= changes
        after = sort_values(whole, state)
        assert after == sort_values(parts, state)
        assert {row for row in before.keys() - changes.keys() if before[row] != after[row]} <= set(moved.rows)
    check(whole, names)


def test_thousands_of_near_ties_keep_their_order():
    """Each (u, 0) beats a run of the (u, 1) and loses to the rest: there are many upsets and no cycle."""
    tallies = [(10**5 + 9 * i, 0) for i in range(1500)] + [(241_400 + 22 * i, 1) for i in range(1500)]
    groups, names = Groups(Method()), [f"c{row}" for row in range(len(tallies))]
    update(groups, names, {row: (0, *tally, 0) for row, tally in enumerate(tallies)})
    order = [tallies[row] for row in listed(groups, len(tallies))[0]]
    assert sorted(order) == sorted(tallies)
    assert order != sorted(order, key=odds, reverse=True)
    assert all(verdict(a, b) > 0 for a, b in pairwise(order))

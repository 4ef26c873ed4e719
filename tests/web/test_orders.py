"""Pages and permalinks stand in the library's order, under every method."""

import random

import numpy as np
import pytest

from betarank.columns.texts import Texts
from betarank.order.arrange import arrange
from betarank.order.created import CREATED_MAX, UNDATED
from betarank.order.groups import Places
from betarank.order.methods import ALL_METHODS, SORT_MENU, Method
from betarank.order.sort_menu import HOT_MILLISECONDS
from betarank.state.sql_rows import LISTED, PINNED, REMOVED
from betarank.store import sqlite
from betarank.web import cursor
from tests.store.rows import Row, put, sql
from tests.web.conftest import on_sqlite_only
from tests.web.test_paging import ids, pages
from tests.web.work import cost

STORED = Method("net", prior=(3, 2))
# Different tallies that are equally controversial, nets that are ten times another, and the largest.
TALLIES = [
    (1, 1),
    (6, 2),
    (2, 2),
    (48, 16),
    (3, 3),
    (12, 24),
    (0, 0),
    (1, 0),
    (0, 1),
    (0, 10),
    (2, 0),
    (20, 0),
]
TALLIES += [(100, 0), (1000, 0), (10**12, 10**12), (10**12, 1), (10**12 - 1, 1)]
TIMES = [UNDATED, UNDATED, 0, CREATED_MAX, *(1_767_225_600_000 + n * HOT_MILLISECONDS for n in range(4))]


def random_group(seed, size):
    """Rows as a worker writes them under `STORED`."""
    rng, rows = random.Random(seed), []
    for number in rng.sample(range(10 * size), size):
        up, down = rng.choice(TALLIES) if rng.random() < 0.7 else (rng.randrange(60), rng.randrange(30))
        created = rng.choice(TIMES) if rng.random() < 0.7 else TIMES[-1] + rng.randrange(10**8)
        tier = rng.choices([LISTED, PINNED, REMOVED], [8, 1, 1])[0]
        comment = rng.choice("aBé") + str(number)
        rows.append(Row(comment, up - down, "t", "", up, down, tier, up + down, created))
    return rows


def arranged(rows, name):
    rows = [row for row in rows if row.tier != REMOVED]
    up, down, tier, created = np.array([(row.up, row.down, row.tier, row.created) for row in rows]).T.copy()
    places = Places(np.zeros_like(up), up, down, tier == PINNED, created)
    order = arrange(Method(name, STORED.prior, seed=7), Texts.of([row.comment for row in rows]), places)
    return [rows[at].comment for at in order]


def read(api, **parameters):
    return [comment for page in pages(api, seed=7, **parameters) for comment in page]


def test_pages_and_positions_agree_with_the_library_also_past_what_a_cursor_remembers(
    api, store, url, monkeypatch
):
    monkeypatch.setattr(cursor, "REMEMBERED_MAX", 30)
    rows = random_group(1, 300)
    put(store, rows, method=STORED)
    for method in ALL_METHODS:
        expected = arranged(rows, method)
        assert read(api, method=method, limit=19) == expected, method
        for position, comment in list(enumerate(expected, 1))[::29]:
            found = api.get("/comment", thread="t", comment=comment, method=method, seed=7)
            assert (found["position"], found["total"]) == (position, len(expected)), method
    assert sql(url, "select comment from betarank_rankings order by position") == [
        (comment,) for comment in arranged(rows, "net")
    ]


def test_each_ancestor_has_the_position_that_its_own_group_gives_it(api, store):
    groups, chain = [], [""]
    for level in range(4):
        rows = [
            row._replace(comment=f"{level}{row.comment}", parent=chain[-1]) for row in random_group(level, 25)
        ]
        groups.append(rows)
        chain.append(next(row.comment for row in rows if row.tier == LISTED))
    put(store, [row for rows in groups for row in rows], method=STORED)
    for method in ALL_METHODS:
        found = api.get("/comment", thread="t", comment=chain[-1], method=method, seed=7)
        expected = [
            arranged(rows, method).index(link) + 1 for rows, link in zip(groups, chain[1:], strict=True)
        ]
        assert [each["position"] for each in (*found["ancestors"], found)] == expected, method


def test_the_sort_menu_agrees_with_the_library_on_a_large_group(api, store):
    rows = random_group(2, 2000)
    put(store, rows, method=STORED)
    for method in SORT_MENU:
        assert read(api, method=method, limit=600) == arranged(rows, method), method


@on_sqlite_only
def test_an_sqlite_without_maths_borrows_pythons(api, store, monkeypatch):
    monkeypatch.setattr(sqlite, "_has_maths", lambda _: False)
    rows = random_group(3, 100)
    put(store, rows, method=STORED)
    for method in ("controversial", "hot"):
        assert read(api, method=method) == arranged(rows, method)


def test_the_sort_menu_by_hand_with_replies(api, store):
    hours = 3_600_000
    rows = [
        Row("liked", up=101, down=1, created=0),  # A hundredfold net score is worth 25 hours.
        Row("fought", up=9, down=8, created=24 * hours),
        Row("fresh", created=26 * hours),
        Row("undated", up=2, down=1),
    ]
    replies = [row._replace(comment=f"re {row.comment}", parent="liked") for row in rows]
    put(store, [*rows, *replies, Row("notice", down=5, tier=PINNED)])
    for method, expected in {
        "new": ["fresh", "fought", "liked", "undated"],
        "old": ["liked", "fought", "fresh", "undated"],
        "controversial": ["fought", "undated", "liked", "fresh"],
        "hot": ["fresh", "liked", "fought", "undated"],
    }.items():
        page = api.get("/threads/t", method=method, depth=1)
        entries = {entry["comment"]: entry for entry in page["comments"]}
        assert list(entries) == ["notice", *expected]
        assert ids(entries["liked"]["replies"]) == [f"re {comment}" for comment in expected]
    assert entries["liked"]["created"] == 0 and "created" not in entries["undated"]


@pytest.mark.parametrize("analyzed", [False, True])
def test_a_small_group_costs_the_same_in_a_large_thread(api, store, url, analyzed):
    for size in (50, 5000):
        put(store, [Row(f"c{n}", thread=str(size), parent="p" if n < 20 else "") for n in range(size)])
    if analyzed:
        sql(url, "analyze")
    for path, options in [
        ("/ranking", {"parent": "p", "method": "hot"}),
        ("/comment", {"comment": "c9"}),
        ("/comment", {"comment": "c9", "method": "new"}),
    ]:
        assert 0 < cost(api, path, thread=5000, **options) <= 1.2 * cost(api, path, thread=50, **options)

"""A reader who pages through a group sees each comment once."""

import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from urllib.parse import quote

import pytest

import betarank
from betarank.order.created import CREATED_MAX
from betarank.order.methods import METHODS, Method
from betarank.settings import Settings
from betarank.state.sql_rows import PINNED, REMOVED
from betarank.store.queries import Comment
from betarank.web import budget, paging
from betarank.web.cursor import Cursor
from tests.store.rows import Row, put
from tests.web.conftest import on_sqlite_only
from tests.web.work import cost


def ids(page):
    return [entry["comment"] for entry in page["comments"]]


def pages(api, path="/threads/t", **parameters):
    cursor = ""
    while cursor is not None:
        page = api.get(path, cursor=cursor, **parameters)
        yield ids(page)
        cursor = page["next"]


def ladder(count, **fields):
    """Comments in the same order by their stored key and by net votes."""
    return [Row(f"c{n:05}", key=-n, up=count - n, **fields) for n in range(count)]


def test_a_page_is_shaped_like_a_ranking_record(api, store):
    put(store, [Row("c4", 1, up=4), Row("c9", 2, up=24, down=3), Row("gone", 3, up=50, tier=REMOVED)])
    assert api.get("/threads/t") == {
        "thread": "t",
        "parent": None,
        "method": "pairwise",
        "version": 1,
        "closed": False,
        "total": 2,
        "comments": [{"comment": "c9", "up": 24, "down": 3}, {"comment": "c4", "up": 4, "down": 0}],
        "next": None,
    }


@pytest.mark.parametrize("method", ["pairwise", "net", "hot"])
def test_a_comment_that_jumps_to_first_is_neither_missed_nor_makes_a_repeat(api, store, method):
    rows = ladder(301)
    put(store, rows)
    reading = pages(api, limit=100, method=method)
    first = next(reading)
    put(store, [rows[-1]._replace(key=1, up=999)], totals={})
    order = [row.comment for row in rows]
    assert [first, *reading] == [order[:100], [order[-1], *order[100:199]], order[199:299], [order[299]]]
    assert ids(api.get("/threads/t", limit=2, method=method)) == [order[-1], order[0]]


def test_each_comment_comes_once_however_the_order_churns(api, store):
    rng, rows, seen = random.Random(1), ladder(1000), []
    put(store, rows)
    for page in pages(api, limit=130):
        seen += page
        put(store, [row._replace(key=rng.random()) for row in rows])
    assert sorted(seen) == [row.comment for row in rows]


@pytest.mark.parametrize("method", ["pairwise", "net", "hot"])
def test_paging_goes_on_past_what_a_cursor_remembers_through_ties_and_placeholders(api, store, method):
    rows = [Row(f"c{n:05}", key=-(n // 700), up=9 - n // 700) for n in range(1750)]
    removed = [Row(f"b{n:03}", tier=REMOVED) for n in range(400)]
    put(store, [*rows, *removed, *(Row(f"r{row.comment}", parent=row.comment) for row in removed)])
    seen = []
    for page in pages(api, limit=300, method=method, depth=0):
        seen += page
        if len(seen) == 1200:  # The first falls to the end, and the one that the cursor stands on rises.
            put(store, [rows[0]._replace(key=-9, up=0), rows[1199]._replace(key=9, up=99)], totals={})
    assert seen == [row.comment for row in rows + removed]


@on_sqlite_only
def test_the_fullest_cursor_fits_a_request_with_the_longest_ids(api, store):
    thread, parent = "😀" * 64, "😁" * 64
    big = 10**12
    rows = [
        Row(f"{n:0256}", -n - 0.1, thread, parent, big, big, weight=2 * big, created=CREATED_MAX)
        for n in range(1002)
    ]
    put(store, rows)
    options = {"parent": parent, "method": "pairwise", "seed": 2**63 - 1, "depth": 0, "replies": 1000}
    cursor = api.get(f"/threads/{quote(thread)}", limit=1000, **options)["next"]
    for row in rows[1000:]:
        page = api.get(f"/threads/{quote(thread)}", limit=1, cursor=cursor, **options)
        assert ids(page) == [row.comment]
        cursor = page["next"]


@on_sqlite_only
@pytest.mark.parametrize("method", METHODS)
def test_another_method_gives_the_order_of_the_library_with_pinned_comments_first(api, store, method):
    rng = random.Random(2)
    tallies = {f"c{n}": (rng.randrange(30), rng.randrange(9)) for n in range(40)}
    rows = [Row(comment, up=up, down=down) for comment, (up, down) in tallies.items()]
    own = Method("wilson" if method == "net" else "net", prior=(3, 2))
    put(store, rows, method=own)
    seen = [comment for page in pages(api, method=method, seed=7, limit=15) for comment in page]
    assert seen == betarank.rank(tallies, method=method, prior=(3, 2), seed=7)
    put(store, [Row("notice", down=50, tier=PINNED)], method=own, totals={})
    assert ids(api.get("/threads/t", method=method, limit=1)) == ["notice"]


@on_sqlite_only
def test_a_thompson_draw_is_the_seeds_own_and_survives_a_newcomer(api, store):
    put(store, [Row(f"c{n}") for n in range(30)])
    mine = ids(api.get("/threads/t", method="thompson", seed=1))
    assert mine != ids(api.get("/threads/t", method="thompson", seed=2))
    put(store, [Row("b")], totals={})
    assert [c for c in ids(api.get("/threads/t", method="thompson", seed=1)) if c != "b"] == mine
    assert ids(api.get("/threads/t", method="thompson")) != ids(api.get("/threads/t", method="thompson"))


@on_sqlite_only
def test_too_many_comments_for_another_method_are_refused(api, store, monkeypatch):
    monkeypatch.setattr(budget, "RERANKED_MAX", 4)
    put(store, ladder(5))
    assert api.get("/threads/t", 422, method="net")["error"] == "too_large"
    assert api.get("/threads/t")["total"] == 5


@on_sqlite_only
def test_ids_past_their_share_of_the_memory_are_refused(api, store, monkeypatch):
    monkeypatch.setattr(budget, "IDS_SHARE", 500 / Settings().memory)
    put(store, [Row(letter * 200, thread=thread) for thread in ("ab", "abc") for letter in thread])
    assert api.get("/threads/ab", method="net")["total"] == 2
    assert "--memory" in api.get("/threads/abc", 422, method="net")["message"]


def test_a_group_that_is_read_in_blocks_is_ranked_whole(api, store, monkeypatch):
    monkeypatch.setattr(paging, "_READ_AT_ONCE", 3)
    put(store, [Row(f"é{number}", key=number // 4, up=number * 5 % 9) for number in range(9)])
    first = api.get("/threads/t", method="net", limit=4)
    rest = api.get("/threads/t", method="net", cursor=first["next"])
    assert ids(first) + ids(rest) == [f"é{up * 2 % 9}" for up in range(8, -1, -1)]


@on_sqlite_only
def test_requests_for_another_method_hold_one_group_at_a_time_and_its_ids_once(api, store, monkeypatch):
    """The stored method is not the worker's, as after a change of method, so three threads answer."""
    count, draw = 20_000, random.Random(1).randrange
    monkeypatch.setattr(paging, "_READ_AT_ONCE", count // 20)
    rows = [Row(f"😀{number:0250}", up=draw(10**9), down=draw(10**9)) for number in range(count)]
    put(store, rows, method=Method("net"))
    api.get("/threads/t", method="pairwise")
    tracemalloc.start()
    try:
        with ThreadPoolExecutor() as clients:
            list(clients.map(lambda _: api.get("/threads/t", method="pairwise", limit=1), range(3)))
        assert tracemalloc.get_traced_memory()[1] < 550 * count
    finally:
        tracemalloc.stop()


@on_sqlite_only
def test_a_cursor_serves_only_the_listing_that_gave_it(api, store):
    put(store, [*ladder(3), *ladder(3, thread="u")])
    cursor = api.get("/threads/t", limit=1)["next"]
    for change in (
        {"thread": "u"},
        {"parent": "c"},
        {"method": "net"},
        {"cursor": cursor[:-2]},
        {"cursor": "é"},
    ):
        assert "cursor" in api.get("/ranking", 400, **{"thread": "t", "cursor": cursor} | change)["message"]


@on_sqlite_only
@pytest.mark.parametrize(
    "after",
    [
        Comment("a\0", 0, 0, 1, 0, 0),
        Comment("a", -1, 0, 1, 0, 0),
        Comment("a", 0, 0, 1, 2**63, 0),
        Comment("a", 0, 0, 1, 0, 0, -(2**63)),
    ],
)
def test_a_cursor_with_impossible_values_is_refused(api, store, after):
    put(store, ladder(3))
    cursor = Cursor.new()._replace(after=after).encode(("t", "", "net", None))
    assert api.get("/threads/t", 400, method="net", cursor=cursor)["error"] == "bad_request"


@pytest.mark.parametrize("method", ["pairwise", "net", "hot"])
def test_paging_finds_every_placeholder_among_more_removed_comments_than_a_request_reads(
    api, store, monkeypatch, method
):
    monkeypatch.setattr(budget, "REMOVED_MAX", 30)
    removed = [Row(f"d{n:03}", tier=REMOVED) for n in range(300)]
    holding = [row.comment for row in (*removed[:7], removed[150], *removed[290:298])]
    put(store, [*ladder(3), *removed, *(Row(f"r{parent}", parent=parent) for parent in holding)])
    read = list(islice(pages(api, limit=4, depth=1, method=method), 50))
    assert [comment for page in read for comment in page] == [row.comment for row in ladder(3)] + holding
    assert [] in read and len(read) < 50


def test_a_cursor_does_not_give_away_a_hidden_tally(api, store, monkeypatch):
    monkeypatch.setattr(budget, "REMOVED_MAX", 2)
    put(store, [Row(f"h{n}", up=70, down=7, tier=REMOVED) for n in range(9)])
    after = Cursor.decode(api.get("/threads/t", depth=0)["next"], ("t", "", "pairwise", None)).after
    assert (after.tier, after.up, after.down) == (REMOVED, 0, 0)


def test_twenty_of_five_thousand_cost_what_twenty_of_fifty_do(api, store):
    put(store, [Row(f"c{n}", thread=str(size), key=n % 3) for size in (50, 5000) for n in range(size)])
    assert (
        0 < cost(api, "/threads/5000", limit=20, depth=1) <= 1.2 * cost(api, "/threads/50", limit=20, depth=1)
    )


PARENTS = {
    "a chain": lambda n: str(n - 1) if n else "",
    "side by side": lambda n: "",
    "under one": lambda n: "0" if n else "",
    "a wide tree": lambda n: str(n // 20 - 1) if n >= 20 else "",
    "under many visible": lambda n: f"v{n % 20}",
}


@pytest.mark.parametrize("shape", PARENTS)
def test_ten_times_as_many_removed_comments_cost_no_more(api, store, monkeypatch, shape):
    monkeypatch.setattr(budget, "REMOVED_MAX", 200)
    for size in (500, 5000):
        removed = [Row(str(n), thread=str(size), parent=PARENTS[shape](n), tier=REMOVED) for n in range(size)]
        put(store, [*removed, *(Row(f"v{n}", thread=str(size)) for n in range(20))])
    assert (
        0
        < cost(api, "/threads/5000", depth=10, replies=1000)
        <= 1.5 * cost(api, "/threads/500", depth=10, replies=1000)
    )

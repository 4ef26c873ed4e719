"""Nested replies, explanations, and many threads in one answer."""

import random

import pytest
from scipy.stats import beta

from betarank.order.methods import Method
from betarank.state.sql_rows import LISTED, PINNED, REMOVED
from betarank.web import answers, budget
from tests.store.rows import Row, put, sql
from tests.web.conftest import on_sqlite_only
from tests.web.work import cost


def outline(group):
    """Each comment's id, or its id in brackets for a placeholder, with its reply count and replies."""
    return [
        (
            f"[{e['comment']}]" if e.get("removed") else e["comment"],
            e["replies"]["total"],
            *outline(e["replies"]),
        )
        for e in group["comments"]
    ]


def test_replies_nest_best_first_and_each_parent_has_a_cursor(api, store):
    replies = [Row(f"a{n}", key=n, parent="a") for n in range(4)]
    put(store, [Row("a", 2), Row("b", 1), *replies, Row("deep", parent="a3")])
    page = api.get("/threads/t", depth=1, replies=2)
    assert outline(page) == [("a", 4, ("a3", 1), ("a2", 0)), ("b", 0)]
    under_a, under_b = (entry["replies"] for entry in page["comments"])
    assert under_b["next"] is None
    rest = api.get("/threads/t", parent="a", cursor=under_a["next"], depth=0)
    assert (rest["parent"], rest["total"], outline(rest)) == ("a", 4, [("a1", 0), ("a0", 0)])
    deeper = api.get("/threads/t", parent="a3", cursor=under_a["comments"][0]["replies"]["next"], depth=0)
    assert outline(deeper) == [("deep", 0)]


@pytest.mark.parametrize("method", ["pairwise", "average", "hot"])
def test_a_removed_comment_holds_a_place_only_on_the_way_to_a_visible_reply(api, store, method):
    def removed(comment, parent=""):
        return Row(comment, 9, parent=parent, up=50, tier=REMOVED)

    visible = [
        Row("A", 1, up=1, down=11),
        Row("B", 2, up=1),
        Row("live", parent="C1"),
        Row("too", parent="B1"),
    ]
    put(
        store,
        [*visible, removed("B1", "B"), removed("C"), removed("C1", "C"), removed("D"), removed("D1", "D")],
    )
    assert [entry["comment"] for entry in api.get("/threads/t", method=method)["comments"]] == ["B", "A"]
    page = api.get("/threads/t", depth=3, method=method)
    assert outline(page) == [
        ("B", 0, ("[B1]", 1, ("too", 0))),
        ("A", 0),
        ("[C]", 0, ("[C1]", 1, ("live", 0))),
    ]
    assert (page["total"], set(page["comments"][2])) == (2, {"comment", "removed", "replies"})


def test_loops_of_parents_end(api, store):
    hidden = [Row("x", parent="y", tier=REMOVED), Row("y", parent="x", tier=REMOVED)]
    put(store, [Row("a", parent="b"), Row("b", parent="a"), Row("self", parent="self"), *hidden])
    found = {
        parent: outline(api.get("/threads/t", parent=parent, depth=10)) for parent in ("", "a", "self", "x")
    }
    assert found == {"": [], "a": [("b", 1, ("a", 1))], "self": [("self", 1)], "x": []}


def test_a_chain_of_ten_thousand_removed_comments_leads_to_its_last_reply(api, store):
    chain = [Row(str(n), parent=str(n - 1) if n else "", tier=REMOVED) for n in range(10_000)]
    put(store, [*chain, Row("end", parent="9999")])
    assert outline(api.get("/threads/t", depth=2)) == [("[0]", 0, ("[1]", 0, ("[2]", 0)))]


@pytest.mark.parametrize("removed_max", [10_000, 12])
def test_following_every_cursor_reaches_every_visible_comment(api, store, monkeypatch, removed_max):
    """A request that may read enough shows only placeholders that lead to one, and one that may not, more."""
    monkeypatch.setattr(budget, "REMOVED_MAX", removed_max)
    rng = random.Random(3)
    parents = {f"c{n}": f"c{rng.randrange(n)}" if n > 9 else "" for n in range(250)}
    visible = set(rng.sample(sorted(parents), 20))
    put(store, [Row(c, parent=p, tier=LISTED if c in visible else REMOVED) for c, p in parents.items()])
    needed = set()
    for comment in visible:
        while comment:
            needed.add(comment)
            comment = parents[comment]

    def shown(parent, group):
        for entry in group["comments"]:
            yield entry["comment"]
            yield from shown(entry["comment"], entry["replies"])
        if group["next"]:
            yield from shown(parent, api.get("/threads/t", parent=parent, cursor=group["next"], depth=2))

    found = list(shown("", api.get("/threads/t", depth=2, limit=3, replies=2)))
    assert len(found) == len(set(found))
    assert set(found) == needed if removed_max > len(parents) else set(found) > needed


@on_sqlite_only
@pytest.mark.parametrize(("limit", "value"), [("ENTRIES_MAX", 6), ("GROUPS_MAX", 2)])
def test_a_group_that_finds_no_room_keeps_its_total_and_a_cursor(api, store, monkeypatch, limit, value):
    monkeypatch.setattr(budget, limit, value)
    put(
        store, [*map(Row, "abc"), *(Row(f"{parent}{n}", parent=parent) for parent in "abc" for n in range(3))]
    )
    page = api.get("/threads/t", depth=5)
    assert outline(page) == [("a", 3, ("a0", 0), ("a1", 0), ("a2", 0)), ("b", 3), ("c", 3)]
    assert [bool(entry["replies"]["next"]) for entry in page["comments"]] == [False, True, True]


@on_sqlite_only
def test_an_explanation_uses_the_stored_prior_and_looks_beyond_the_page(api, store):
    rows = [Row("a", 2, up=23, down=3, tier=PINNED), Row("b", 1, up=3)]
    put(store, rows, method=Method("pairwise", prior=(2, 1)))
    (entry,) = api.get("/threads/t", explain="true", limit=1)["comments"]
    assert entry["pinned"]
    assert [entry["median"], entry["chance"]] == pytest.approx([beta(25, 4).median(), 1365 / 2728])
    assert entry["interval"] == pytest.approx(beta(25, 4).interval(0.9))
    assert "chance" not in api.get("/threads/t", explain="true")["comments"][1]
    assert api.get("/threads/t", explain="true", parent="b")["comments"] == []


def test_a_page_says_whether_its_thread_is_closed_in_every_group(api, store):
    rows = [Row(comment, thread=thread, parent=comment[1:]) for thread in "tu" for comment in ("a", "ra")]
    put(store, rows, closed=["t"])
    for thread, closed in (("t", True), ("u", False)):
        assert [api.get("/ranking", thread=thread, parent=p)["closed"] for p in ("", "a", "ra")] == [
            closed
        ] * 3
        assert api.get("/comment", thread=thread, comment="ra")["closed"] == closed


@pytest.mark.parametrize("options", [{}, {"method": "old", "depth": 1}, {"method": "net", "explain": "true"}])
def test_many_threads_give_the_pages_that_each_gives_alone_in_the_order_asked(api, store, options):
    rows = [Row(f"c{n}", n, thread, up=n, created=n) for thread in ("a", "b,é") for n in range(len(thread))]
    put(store, [*rows, Row("r", thread="a", parent="c0")], method=Method("wilson"), closed=["a"])
    b, unknown, a, again = api.get("/rankings", thread=["b,é", "?", "a", "a"], limit=2, **options)["rankings"]
    assert a == again == api.get("/ranking", thread="a", **options)
    rest = api.get("/ranking", thread="b,é", cursor=b["next"], **options)
    assert b["comments"] + rest["comments"] == api.get("/ranking", thread="b,é", **options)["comments"]
    assert unknown == a | {"thread": "?", "version": 0, "closed": False, "total": 0, "comments": []}
    assert unknown["method"] == options.get("method", "wilson")


@on_sqlite_only
def test_many_threads_share_the_limits_of_one_request(api, store, monkeypatch):
    assert len(api.get("/rankings", thread=range(100))["rankings"]) == 100
    assert "100" in api.get("/rankings", 400, thread=range(101))["message"]
    monkeypatch.setattr(answers, "TOP_LEVELS_MAX", 4)
    monkeypatch.setattr(budget, "ENTRIES_MAX", 4)
    monkeypatch.setattr(budget, "RERANKED_MAX", 5)
    monkeypatch.setattr(budget, "SCANNED_MAX", 5)
    put(store, [Row(c, thread=thread, parent=c[1:]) for thread in "tu" for c in ("a", "b", "c", "ra", "rb")])
    pages = api.get("/rankings", thread=["t", "u"], depth=1)["rankings"]
    assert list(map(outline, pages)) == [[("a", 1, ("ra", 0)), ("b", 1, ("rb", 0))], [("a", 1), ("b", 1)]]
    assert all(page["next"] for page in pages)
    for method in ("net", "hot"):
        assert api.get("/rankings", thread="t", method=method)["rankings"][0]["total"] == 3
        assert api.get("/rankings", 422, thread=["t", "u"], method=method)["error"] == "too_large"


@pytest.mark.parametrize("analyzed", [False, True])
def test_many_threads_cost_the_same_among_many_partitions(api, store, url, analyzed):
    put(store, [Row("c", thread=str(n)) for n in range(50)])
    with_one = cost(api, "/rankings", thread=range(50))
    for partition in range(1, 12):
        put(store, [], partition=partition, partitions=12)
    if analyzed:
        sql(url, "analyze")
    assert 0 < cost(api, "/rankings", thread=range(50)) <= 1.2 * with_one

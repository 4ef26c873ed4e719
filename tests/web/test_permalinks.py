"""`/comment`. test_orders.py has its positions under each method."""

from betarank.state.sql_rows import PINNED, REMOVED
from betarank.web import permalinks
from tests.store.rows import Row, put
from tests.web.work import cost


def way_to(api, comment):
    found = api.get("/comment", thread="t", comment=comment)
    return [ancestor["comment"] for ancestor in found["ancestors"]], found["rooted"]


def test_a_permalink_leads_from_the_top_level_through_removed_comments(api, store):
    top = [Row("pin", tier=PINNED), Row("a", 2, up=5, down=1, created=7), Row("b", 1)]
    hidden = [Row("hidden", 9, parent="a", up=70, tier=REMOVED, created=8), Row("beside", parent="a")]
    put(store, [*top, *hidden, Row("x", 1, parent="hidden", up=1), Row("y", 2, parent="hidden")])
    a = {"comment": "a", "parent": None, "up": 5, "down": 1, "created": 7, "position": 2, "total": 3}
    removed = {"comment": "hidden", "parent": "a", "removed": True, "position": None, "total": 1}
    x = {"comment": "x", "parent": "hidden", "up": 1, "down": 0, "position": 2, "total": 2}
    thread = {"thread": "t", "method": "pairwise", "version": 1, "closed": False, "rooted": True}
    for own, ancestors in ((a, []), (removed, [a]), (x, [a, removed])):
        assert api.get("/comment", thread="t", comment=own["comment"]) == thread | own | {
            "ancestors": ancestors
        }
    assert api.get("/comment", thread="t", comment="pin")["pinned"]


def test_the_ancestors_end_at_a_missing_parent_or_a_loop(api, store):
    parents = {"orphan": "never", "child": "orphan", "a": "b", "b": "a", "tail": "a", "self": "self"}
    put(store, [Row(comment, parent=parent) for comment, parent in parents.items()])
    assert [way_to(api, comment) for comment in ("child", "a", "tail", "self")] == [
        (["orphan"], False),
        (["b"], False),
        (["b", "a"], False),
        ([], False),
    ]
    assert "'never'" in api.get("/comment", 404, thread="t", comment="never")["message"]
    assert "'u'" in api.get("/comment", 404, thread="u", comment="a")["message"]


def test_a_long_chain_gives_the_nearest_ancestors_for_bounded_work(api, store, monkeypatch):
    monkeypatch.setattr(permalinks, "ANCESTORS_MAX", 50)
    put(store, [Row(f"{kind}{n}", parent=f"c{n - 1}" if n else "") for n in range(2000) for kind in "bc"])
    assert way_to(api, "c50") == ([f"c{n}" for n in range(50)], True)
    assert way_to(api, "c1999") == ([f"c{n}" for n in range(1949, 1999)], False)
    near, far = (cost(api, "/comment", thread="t", comment=comment) for comment in ("c50", "c1999"))
    assert 0 < far <= 1.2 * near

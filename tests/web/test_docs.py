"""The queries and examples of docs/reading.md."""

import json

from betarank.state.sql_rows import REMOVED
from tests.manual import ROOT, blocks
from tests.store.rows import Row, put, sql

PAGE = [ROOT / "docs/reading.md"]


def test_the_queries_give_the_ranking(store, url):
    put(store, [Row("c4", 1, "t1", up=4), Row("c9", 2, "t1", up=24, down=3), Row("r", 3, "t1", "c4")])
    assert [sql(url, query) for query in blocks("sql", PAGE)] == [
        [(1, "c9", 24, 3), (2, "c4", 4, 0)],
        [("c9", 24, 3), ("c4", 4, 0)],
        [(2,)],
    ]


def test_the_nested_example_and_the_permalink_are_real_answers(api, store):
    put(
        store,
        [Row("c9", 1, "t1", up=24, down=3), Row("c2", 0, "t1", tier=REMOVED), Row("c5", 0, "t1", "c2", 1)],
    )
    assert api.get("/threads/t1", depth=1) == json.loads(blocks("json", PAGE)[1]) | {"version": 1}
    assert api.get("/comment", thread="t1", comment="c5") == json.loads(blocks("json", PAGE)[2]) | {
        "version": 1
    }

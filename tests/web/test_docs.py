"""The queries and examples of docs/reading.md."""

import json
import re
from pathlib import Path

from betarank.threads.rows import REMOVED
from tests.store.rows import Row, put, sql

MANUAL = (Path(__file__).parents[2] / "docs" / "reading.md").read_text()


def examples(language):
    return re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def test_the_queries_give_the_ranking(store, url):
    put(store, [Row("c4", 1, "t1", up=4), Row("c9", 2, "t1", up=24, down=3), Row("r", 3, "t1", "c4")])
    assert [sql(url, query) for query in examples("sql")] == [
        [(1, "c9", 24, 3), (2, "c4", 4, 0)],
        [("c9", 24, 3), ("c4", 4, 0)],
        [(2,)],
    ]


def test_the_nested_example_is_a_real_answer(api, store):
    put(
        store,
        [Row("c9", 1, "t1", up=24, down=3), Row("c2", 0, "t1", tier=REMOVED), Row("c5", 0, "t1", "c2", 1)],
    )
    assert api.get("/threads/t1", depth=1) == json.loads(examples("json")[1]) | {"version": 1}

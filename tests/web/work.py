"""How much work a request gives the database, without a clock."""

import sqlite3
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

from sqlalchemy import Engine, event

from betarank.web.answer_cache import AnswerCache


@contextmanager
def counted_work():
    """Counts SQLite's steps and the rows that PostgreSQL's plans handle, over all queries."""
    work = Counter()

    def rows_handled(plan):
        own = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
        return own + sum(map(rows_handled, plan.get("Plans", [])))

    def measure(_connection, cursor, statement, parameters, *_):
        if isinstance(cursor, sqlite3.Cursor):
            cursor.connection.set_progress_handler(lambda: work.update(["done"]), 10)
        elif not statement.startswith("BEGIN"):
            cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}", parameters)
            work["done"] += rows_handled(cursor.fetchone()[0][0]["Plan"])

    event.listen(Engine, "before_cursor_execute", measure)
    try:
        yield work
    finally:
        event.remove(Engine, "before_cursor_execute", measure)


def cost(api, path, **parameters):
    with patch.object(AnswerCache, "get", return_value=None):
        api.get(path, **parameters)  # The first also connects.
        with counted_work() as work:
            api.get(path, **parameters)
    return work["done"]

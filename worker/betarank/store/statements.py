"""The SQL behind `queries`."""

from functools import cache

from sqlalchemy import Executable, Text, TextClause, column, func, literal_column, select, text

from betarank.state.rows import REMOVED
from betarank.store.tables import VIEW, comments, groups, marks


def _packed(query: TextClause, id_column: str, *number_columns: str) -> Executable:
    """All of a query's rows as two texts. A driver would take the GIL for each row and make objects of it."""
    numbers = literal_column(" || ' ' || ".join(f"CAST({name} AS TEXT)" for name in number_columns), Text)
    packs = func.aggregate_strings(column(id_column), "\n"), func.aggregate_strings(numbers, " ")
    return select(*packs).select_from(query.columns().subquery())


_BEST_FIRST = "tier DESC, sort_key DESC, weight DESC, created, comment"
_TOTAL_UNDER = f"(SELECT total FROM {groups} WHERE thread = :thread AND parent = {{}})"
_REMOVED_REPLIES = f"{comments} WHERE thread = :thread AND parent = given.id AND tier = {REMOVED}"
# The ids in a JSON array, each with its index there.
_GIVEN = {
    "sqlite": "(SELECT value AS id, key AS at FROM json_each(:ids)) AS given",
    "postgresql": """(
        SELECT id COLLATE "C" AS id, n - 1 AS at
        FROM json_array_elements_text(CAST(:ids AS json)) WITH ORDINALITY AS ids(id, n)) AS given""",
}
# One step down from each given id. Both forms leave the planner no choice but a look-up in the index.
_STEP = {
    "sqlite": _REMOVED_REPLIES,
    "postgresql": f"LATERAL (SELECT comment FROM {_REMOVED_REPLIES} ORDER BY {_BEST_FIRST}) AS reply",
}
# A hidden comment's tally is stored, but no reader is given it.
_SHOWN_TALLY = ", ".join(
    f"CASE tier WHEN {REMOVED} THEN 0 ELSE {side} END AS {side}" for side in ("up", "down")
)

TIED_AFTER = "tier = :tier AND sort_key = :sort_key AND weight = :weight AND comment > :comment"
WORSE = "(tier, sort_key, weight) < (:tier, :sort_key, :weight)"


@cache
def group(with_removed: bool, condition: str) -> Executable:
    query = text(f"""
        SELECT comment, {_SHOWN_TALLY}, tier, sort_key, weight FROM {comments}
        WHERE thread = :thread AND parent = :parent AND {"true" if with_removed else f"tier > {REMOVED}"}
              AND {condition}
        ORDER BY {_BEST_FIRST} LIMIT :limit""")
    return _packed(query, "comment", "up", "down", "tier", "sort_key", "weight")


@cache
def reply_totals(dialect: str) -> Executable:
    total = _TOTAL_UNDER.format("given.id")
    removed_reply = f"(SELECT tier FROM {_REMOVED_REPLIES} ORDER BY {_BEST_FIRST} LIMIT 1)"
    query = text(f"""
        SELECT id, coalesce({total}, 0) AS total FROM {_GIVEN[dialect]}
        WHERE {total} > 0 OR {removed_reply} IS NOT NULL""")
    return _packed(query, "id", "total")


@cache
def removed_replies(dialect: str) -> Executable:
    query = text(f"SELECT comment, at FROM {_GIVEN[dialect]} CROSS JOIN {_STEP[dialect]} LIMIT :limit")
    return _packed(query, "comment", "at")


TOTAL = text("SELECT " + _TOTAL_UNDER.format(":parent"))
TOTALS = text(f"""
    SELECT thread, parent, total FROM {groups} WHERE partition = :partition AND total > 0
    ORDER BY thread, parent""")
THREAD_ROWS = text(f"SELECT * FROM {VIEW} WHERE thread = :thread ORDER BY coalesce(parent, ''), position")
PARTITION_ROWS = text(f"""
    SELECT thread, parent, comment, up, down FROM {comments} WHERE partition = :partition AND tier > {REMOVED}
    ORDER BY thread, parent, {_BEST_FIRST}""")
MARKS = text(f"SELECT partition, identity, checkpoint FROM {marks}")
# It names every table that a page needs, so it fails if one is missing or may not be read.
METHODS = text(f"""
    SELECT DISTINCT method FROM {marks}
    WHERE NOT EXISTS (SELECT 1 FROM {comments}, {groups} WHERE false)""")
SOURCE = text(f"""
    SELECT method, prior_up, prior_down, checkpoint FROM {marks}
    WHERE partition = (SELECT partition FROM {comments} WHERE thread = :thread ORDER BY comment LIMIT 1)""")
THREADS = _packed(
    text(f"""
        SELECT thread, total FROM {groups}
        WHERE thread BETWEEN :start AND :end AND parent = '' AND total > 0 ORDER BY thread LIMIT :limit"""),
    "thread",
    "total",
)

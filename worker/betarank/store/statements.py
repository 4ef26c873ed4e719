"""The SQL behind `queries`."""

from functools import cache

from sqlalchemy import Executable, Text, TextClause, column, func, literal_column, select, text

from betarank.store.tables import VIEW, comments, groups, marks
from betarank.threads.rows import REMOVED


def _packed(query: TextClause, id_column: str, *number_columns: str) -> Executable:
    """All of a query's rows as two texts. A driver would take the GIL for each row and make objects of it."""
    numbers = literal_column(" || ' ' || ".join(f"CAST({name} AS TEXT)" for name in number_columns), Text)
    packs = func.aggregate_strings(column(id_column), "\n"), func.aggregate_strings(numbers, " ")
    return select(*packs).select_from(query.columns().subquery())


_BEST_FIRST = "tier DESC, sort_key DESC, weight DESC, comment"
_TOTAL_UNDER = f"(SELECT total FROM {groups} WHERE thread = :thread AND parent = {{}})"
_REMOVED_REPLIES = f"{comments} WHERE thread = :thread AND parent = way.id AND tier = {REMOVED}"
# One step down from each `way`. Both forms leave the planner no choice but a look-up in the index.
_STEP = {
    "sqlite": _REMOVED_REPLIES,
    "postgresql": f"LATERAL (SELECT comment FROM {_REMOVED_REPLIES} ORDER BY {_BEST_FIRST}) AS reply",
}
_IDS = {
    "sqlite": "(SELECT value AS comment FROM json_each(:ids)) AS c",
    "postgresql": '(SELECT json_array_elements_text(CAST(:ids AS json)) COLLATE "C" AS comment) AS c',
}

TIED_AFTER = "tier = :tier AND sort_key = :sort_key AND weight = :weight AND comment > :comment"
WORSE = "(tier, sort_key, weight) < (:tier, :sort_key, :weight)"


def _leads_to_a_reply(dialect: str) -> str:
    """Whether a visible comment hangs under `c`, directly or by way of removed ones. UNION ends a loop."""
    return f"""EXISTS (
        WITH RECURSIVE way(id) AS (SELECT c.comment UNION SELECT comment FROM way CROSS JOIN {_STEP[dialect]})
        SELECT 1 FROM way WHERE {_TOTAL_UNDER.format("way.id")} > 0)"""


@cache
def group(dialect: str, placeholders: bool, condition: str) -> Executable:
    shown = f"tier > {REMOVED}" + (f" OR {_leads_to_a_reply(dialect)}" if placeholders else "")
    query = text(f"""
        SELECT * FROM {comments} AS c
        WHERE thread = :thread AND parent = :parent AND ({shown}) AND {condition}
        ORDER BY {_BEST_FIRST} LIMIT :limit""")
    return _packed(query, "comment", "up", "down", "tier", "sort_key", "weight")


@cache
def reply_totals(dialect: str) -> Executable:
    query = text(f"""
        SELECT comment, coalesce({_TOTAL_UNDER.format("c.comment")}, 0) AS total
        FROM {_IDS[dialect]} WHERE {_leads_to_a_reply(dialect)}""")
    return _packed(query, "comment", "total")


TOTAL = text("SELECT " + _TOTAL_UNDER.format(":parent"))
TOTALS = text(f"SELECT thread, parent, total FROM {groups} WHERE partition = :partition AND total > 0")
THREAD_ROWS = text(f"SELECT * FROM {VIEW} WHERE thread = :thread ORDER BY coalesce(parent, ''), position")
PARTITION_ROWS = text(f"""
    SELECT thread, nullif(parent, ''), row_number() OVER (PARTITION BY thread, parent ORDER BY {_BEST_FIRST}),
           comment, up, down
    FROM {comments} WHERE partition = :partition AND tier > {REMOVED}
    ORDER BY thread, parent, {_BEST_FIRST}""")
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

"""The SQL behind `queries`. `executable` fills in each `{name}`, for one database and stored format."""

from functools import cache

from sqlalchemy import TextClause, text

from betarank.order.created import UNDATED
from betarank.state.rows import REMOVED
from betarank.store import sort_menu
from betarank.store.tables import FORMAT, VIEW, comments, groups, marks

_BEST_FIRST = "tier DESC, sort_key DESC, weight DESC, created, comment"
_REMOVED_REPLIES = f"{{comments}} AS c WHERE thread = :thread AND parent = given.id AND tier = {REMOVED}"
# A hidden comment's tally is stored, but no reader is given it.
_SHOWN_TALLY = ", ".join(
    f"CASE tier WHEN {REMOVED} THEN 0 ELSE {side} END AS {side}" for side in ("up", "down")
)
_NUMBERS = "up", "down", "tier", "sort_key", "weight", "created"

_TABLES = {
    FORMAT: {"comments": comments.name, "groups": groups.name},
    # `serve` and `show` may be upgraded before the workers, which migrate the tables.
    "0001": {
        "comments": f"(SELECT *, {UNDATED} AS created FROM {comments})",
        "groups": f"(SELECT *, 0 AS closed FROM {groups})",
    },
}
# `given` is the ids in the JSON array `:ids`, each with its index there. `removed_reply` is one step down
# from each, and `named` is the comment of that id. Their forms leave the planner no choice but one look-up.
_DIALECTS = {
    "sqlite": {
        "concat": "group_concat",
        "by_order_index": "INDEXED BY betarank_comments_order",
        "given": "(SELECT value AS id, key AS at FROM json_each(:ids)) AS given",
        "removed_reply": _REMOVED_REPLIES,
        "named": "{comments} AS named ON named.thread = :thread AND named.comment = given.id",
    },
    "postgresql": {
        "concat": "string_agg",
        "by_order_index": "",
        "given": """(
            SELECT id COLLATE "C" AS id, n - 1 AS at
            FROM json_array_elements_text(CAST(:ids AS json)) WITH ORDINALITY AS ids(id, n)) AS given""",
        "removed_reply": f"LATERAL (SELECT comment FROM {_REMOVED_REPLIES} ORDER BY {_BEST_FIRST}) AS reply",
        "named": """LATERAL (
            SELECT * FROM {comments} AS c WHERE thread = :thread AND comment >= given.id
            ORDER BY comment LIMIT 1) AS named ON named.comment = given.id""",
    },
}


@cache
def executable(statement: str, dialect: str, stored_format: str) -> TextClause:
    tables = _TABLES[stored_format]
    parts = {name: part.format(**tables) for name, part in _DIALECTS[dialect].items()}
    if stored_format != FORMAT:
        parts["by_order_index"] = ""  # Only a table can name an index.
    return text(statement.format(**tables, **parts))


def _packed(query: str, id_column: str, *number_columns: str) -> str:
    """All of a query's rows as two texts. A driver would take the GIL for each row and make objects of it."""
    numbers = " || ' ' || ".join(f"CAST({name} AS TEXT)" for name in number_columns)
    return f"SELECT {{concat}}({id_column}, '\n'), {{concat}}({numbers}, ' ') FROM ({query}) AS found"


def _of_group(column: str, thread: str, parent: str) -> str:
    return (
        f"coalesce((SELECT {column} FROM {{groups}} AS g WHERE thread = {thread} AND parent = {parent}), 0)"
    )


TIED_AFTER = (
    "(tier, sort_key, weight) = (:tier, :sort_key, :weight) AND (created, comment) > (:created, :comment)"
)
WORSE = "(tier, sort_key, weight) < (:tier, :sort_key, :weight)"


@cache
def group(with_removed: bool, condition: str) -> str:
    query = f"""
        SELECT comment, {_SHOWN_TALLY}, tier, sort_key, weight, created FROM {{comments}} AS c
        WHERE thread = :thread AND parent = :parent AND {"true" if with_removed else f"tier > {REMOVED}"}
              AND {condition}
        ORDER BY {_BEST_FIRST} LIMIT :limit"""
    return _packed(query, "comment", *_NUMBERS)


def _visible(parent: str, condition: str = "true") -> str:
    """A group's visible comments, with no other group read. PostgreSQL's only hint is the ORDER BY."""
    return f"""(
        SELECT * FROM {{comments}} AS c {{by_order_index}}
        WHERE thread = :thread AND parent = {parent} AND tier > {REMOVED} AND {condition}
        ORDER BY {_BEST_FIRST}) AS sibling"""


@cache
def menu_group(method: str, goes_on: bool) -> str:
    """The database passes over the group once, and keeps only the first so far."""
    order = sort_menu.order(method)
    bound = sort_menu.order(method, "CAST(:{} AS BIGINT)", ":comment")
    condition = f"({order}) > ({bound}) AND comment <> :comment" if goes_on else "true"
    query = f"""
        SELECT comment, up, down, tier, 0 AS sort_key, 0 AS weight, created FROM {_visible(":parent")}
        WHERE {condition} ORDER BY {order} LIMIT :limit"""
    return _packed(query, "comment", *_NUMBERS)


@cache
def positions(menu_method: str | None) -> str:
    if menu_method:
        order = sort_menu.order(menu_method)
        ahead = [f"({order}) < ({sort_menu.order(menu_method, 'named.{}', 'named.comment')})"]
    else:  # Each is one range of the index.
        values = "(tier, sort_key, weight) {} (named.tier, named.sort_key, named.weight)"
        ahead = [
            values.format(">"),
            values.format("=") + " AND (created, comment) < (named.created, named.comment)",
        ]
    counts = " + ".join(f"(SELECT count(*) FROM {_visible('named.parent', each)})" for each in ahead)
    return _packed(f"SELECT id, 1 + {counts} AS place FROM {{given}} JOIN {{named}}", "id", "place")


# `given` is the walk itself here. A loop of parents goes round until the limit.
LINEAGE = f"""
    WITH RECURSIVE walk(id, steps) AS (
        SELECT id, 1 FROM {{given}}
        UNION ALL
        SELECT named.parent, steps + 1 FROM walk AS given JOIN {{named}} WHERE steps < :limit
    )
    SELECT comment, {_SHOWN_TALLY}, tier, sort_key, weight, created,
           parent, {_of_group("total", ":thread", "named.parent")}
    FROM (SELECT DISTINCT id FROM walk) AS given JOIN {{named}}"""
REPLY_TOTALS = _packed(
    f"""
    SELECT id, {_of_group("total", ":thread", "given.id")} AS total FROM {{given}}
    WHERE {_of_group("total", ":thread", "given.id")} > 0
          OR (SELECT tier FROM {_REMOVED_REPLIES} ORDER BY {_BEST_FIRST} LIMIT 1) IS NOT NULL""",
    "id",
    "total",
)
REMOVED_REPLIES = _packed(
    "SELECT comment, at FROM {given} CROSS JOIN {removed_reply} LIMIT :limit", "comment", "at"
)
TOTALS = f"""
    SELECT thread, parent, total FROM {groups} WHERE partition = :partition AND total > 0
    ORDER BY thread, parent"""
THREAD_ROWS = f"SELECT * FROM {VIEW} WHERE thread = :thread ORDER BY coalesce(parent, ''), position"
PARTITION_ROWS = f"""
    SELECT thread, parent, comment, up, down FROM {comments} WHERE partition = :partition AND tier > {REMOVED}
    ORDER BY thread, parent, {_BEST_FIRST}"""
MARKS = f"SELECT partition, identity, checkpoint FROM {marks}"
# It names every table that a page needs, so it fails if one is missing or may not be read.
METHODS = f"""
    SELECT DISTINCT method FROM {marks}
    WHERE NOT EXISTS (SELECT 1 FROM {comments}, {groups} WHERE false)"""
SOURCES = f"""
    SELECT id, method, prior_up, prior_down, checkpoint,
           {_of_group("closed", "given.id", "''")}, {_of_group("total", "given.id", ":parent")}
    FROM {{given}} CROSS JOIN {marks}
    WHERE partition = (SELECT partition FROM {comments} WHERE thread = given.id ORDER BY comment LIMIT 1)"""
# A thread's top level is the first of its groups, so the next block may skip the rest of the last thread.
THREADS = f"""
    SELECT max(thread), count(*),
           {{concat}}(CASE WHEN parent = '' AND total > 0 THEN thread END, '\n'),
           {{concat}}(CASE WHEN parent = '' AND total > 0 THEN CAST(total AS TEXT) END, ' ')
    FROM (SELECT * FROM {groups} WHERE thread BETWEEN :first AND :last ORDER BY thread, parent LIMIT :limit)
         AS block"""

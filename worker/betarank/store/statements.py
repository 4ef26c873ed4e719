"""The SQL behind `queries`. `executable` fills in each `{name}`, for one database and stored format."""

from functools import cache

from sqlalchemy import TextClause, text

from betarank.order.created import UNDATED
from betarank.state.sql_rows import REMOVED
from betarank.store import sort_menu
from betarank.store.tables import FORMAT, VIEW, comments, groups, marks

_BEST_FIRST = "tier DESC, sort_key DESC, weight DESC, created, comment"
_REMOVED_REPLIES = f"{{comments}} AS c WHERE thread = :thread AND parent = given.id AND tier = {REMOVED}"
# A hidden comment's tally is stored, but no reader is given it.
_SHOWN_TALLY = ", ".join(
    f"CASE tier WHEN {REMOVED} THEN 0 ELSE {side} END AS {side}" for side in ("up", "down")
)
_VISIBLE = f"tier > {REMOVED}"
_NUMBERS = "up, down, tier, sort_key, weight, created"
_IN_WANTED = "thread = wanted.thread_id AND parent = wanted.parent_id"

_TABLES = {
    FORMAT: {"comments": comments.name, "groups": groups.name, "recent_writes": "recent_writes"},
    # `serve` and `show` may be upgraded before the workers have migrated the tables, so they can read the old
    # format too. These forms also work on migrated tables, for the moment until the reader notices.
    "0001": {
        "comments": f"""(
            SELECT thread, comment, parent, up, down, tier, sort_key, weight, {UNDATED} AS created
            FROM {comments})""",
        "groups": f"(SELECT thread, parent, total, 0 AS closed FROM {groups})",
        "recent_writes": "NULL",
    },
}
# The parts that differ between the databases. Their forms leave the planner no choice but an index look-up.
# - `given`: a table of the ids in the JSON array `:ids`, each with its index `at` in that array.
# - `wanted`: the same for the pairs of a thread and a parent in `:groups`.
# - `json_row`: one comment as a JSON array, in the order of `queries.Comment`'s fields.
# - `removed_reply`: a join from each given id to its removed direct replies.
# - `named`: a join from each given id to the comment with that id.
# - `by_order_index`, `in_index_order`, `pins_first`: hints to read one group, and not its whole thread.
_DIALECTS = {
    "sqlite": {
        "concat": "group_concat",
        "by_order_index": "INDEXED BY betarank_comments_order",
        "in_index_order": "",
        "pins_first": "-tier",  # SQLite sorts faster when it takes no part of the order from the index.
        "given": "(SELECT value AS id, key AS at FROM json_each(:ids)) AS given",
        "wanted": """(
            SELECT json_extract(value, '$[0]') AS thread_id, json_extract(value, '$[1]') AS parent_id,
                   key AS at
            FROM json_each(:groups)) AS wanted""",
        "json_row": f"json_array(comment, {_NUMBERS})",
        "removed_reply": _REMOVED_REPLIES,
        # After an ANALYZE, SQLite would read the whole table into a Bloom filter for a plain `= :thread`.
        "named": """CROSS JOIN {comments} AS named
            ON named.thread = coalesce(:thread, given.id) AND named.comment = given.id""",
    },
    "postgresql": {
        "concat": "string_agg",
        "by_order_index": "",
        "in_index_order": f"ORDER BY {_BEST_FIRST}",
        "pins_first": "tier DESC",  # It begins as the order index does, so PostgreSQL reads that one.
        "given": """(
            SELECT id COLLATE "C" AS id, n - 1 AS at
            FROM json_array_elements_text(CAST(:ids AS json)) WITH ORDINALITY AS ids(id, n)) AS given""",
        "wanted": """(
            SELECT (pair ->> 0) COLLATE "C" AS thread_id, (pair ->> 1) COLLATE "C" AS parent_id, n - 1 AS at
            FROM json_array_elements(CAST(:groups AS json)) WITH ORDINALITY AS pairs(pair, n)) AS wanted""",
        "json_row": f"'[' || concat_ws(',', to_json(comment), {_NUMBERS}) || ']'",
        "removed_reply": f"LATERAL (SELECT comment FROM {_REMOVED_REPLIES} ORDER BY {_BEST_FIRST}) AS reply",
        "named": """JOIN LATERAL (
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


def _packed(query: str, id_column: str, number_column: str) -> str:
    """A query's ids as one text and its numbers as another. A driver would take the GIL for each row."""
    numbers = f"CAST({number_column} AS TEXT)"
    return f"SELECT {{concat}}({id_column}, '\n'), {{concat}}({numbers}, ' ') FROM ({query}) AS found"


def _for_each_group(query: str) -> str:
    """For each wanted group, its index and the query's comments as JSON, or NULL if there are none."""
    as_json = "'[' || {concat}({json_row}, ',') || ']'"
    return f"SELECT at, (SELECT {as_json} FROM ({query}) AS found) FROM {{wanted}}"


def _of_group(column: str, thread: str, parent: str) -> str:
    return (
        f"coalesce((SELECT {column} FROM {{groups}} AS g WHERE thread = {thread} AND parent = {parent}), 0)"
    )


TIED_AFTER = (
    "(tier, sort_key, weight) = (:tier, :sort_key, :weight) AND (created, comment) > (:created, :comment)"
)
WORSE = "(tier, sort_key, weight) < (:tier, :sort_key, :weight)"


@cache
def best(with_removed: bool, condition: str) -> str:
    query = f"""
        SELECT comment, {_SHOWN_TALLY}, tier, sort_key, weight, created FROM {{comments}} AS c
        WHERE {_IN_WANTED} AND {"true" if with_removed else _VISIBLE}
              AND {condition}
        ORDER BY {_BEST_FIRST} LIMIT :limit"""
    return _for_each_group(query)


@cache
def first_by(method: str, goes_on: bool) -> str:
    """A page by the sort menu. The database reads the whole group once, and holds only a page of it."""
    condition = "true"
    if goes_on:
        last = sort_menu.place(method, "CAST(:{} AS BIGINT)", ":comment")
        condition = f"{sort_menu.place(method)} > {last} AND comment <> :comment"
    query = f"""
        SELECT comment, up, down, tier, 0 AS sort_key, 0 AS weight, created
        FROM {{comments}} AS c {{by_order_index}}
        WHERE {_IN_WANTED} AND {_VISIBLE} AND {condition}
        ORDER BY {{pins_first}}, {sort_menu.terms(method)}, comment LIMIT :limit"""
    return _for_each_group(query)


@cache
def positions(menu_method: str | None) -> str:
    """The position of each given comment, which is one more than the number of its siblings ahead."""
    if menu_method:
        own = sort_menu.place(menu_method, "named.{}", "named.comment")
        ahead = [f"{_VISIBLE} AND {sort_menu.place(menu_method)} < {own}"]
    else:  # Two ranges of the index.
        values = "(tier, sort_key, weight) {} (named.tier, named.sort_key, named.weight)"
        older = "(created, comment) < (named.created, named.comment)"
        ahead = [values.format(">"), f"{values.format('=')} AND {older}"]
    counts = " + ".join(
        f"""(SELECT count(*) FROM (
                SELECT 1 FROM {{comments}} AS c {{by_order_index}}
                WHERE thread = :thread AND parent = named.parent AND {condition}
                {{in_index_order}}) AS ahead)"""
        for condition in ahead
    )
    return _packed(f"SELECT id, 1 + {counts} AS place FROM {{given}} {{named}}", "id", "place")


# A comment and its ancestors. If the parents form a loop, the walk goes round it until the limit.
LINEAGE = f"""
    WITH RECURSIVE walk(id, steps) AS (
        SELECT id, 1 FROM {{given}}
        UNION ALL
        SELECT (SELECT CASE comment WHEN id THEN parent END FROM {comments}
                WHERE thread = :thread AND comment >= id ORDER BY comment LIMIT 1), steps + 1
        FROM walk WHERE id <> '' AND steps < :limit
    )
    SELECT comment, {_SHOWN_TALLY}, tier, sort_key, weight, created,
           parent, {_of_group("total", ":thread", "named.parent")}
    FROM (SELECT DISTINCT id FROM walk) AS given {{named}}"""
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
    SELECT thread, parent, comment, up, down FROM {comments} WHERE partition = :partition AND {_VISIBLE}
    ORDER BY thread, parent, {_BEST_FIRST}"""
MARKS = f"SELECT partition, identity, checkpoint FROM {marks}"
# The WHERE is always true. It names the other tables, so that this fails if one is missing or forbidden.
HEADS = f"""
    SELECT partition, checkpoint, method, prior_up, prior_down, {{recent_writes}} FROM {marks}
    WHERE NOT EXISTS (SELECT 1 FROM {comments}, {groups} WHERE false)"""
SOURCES = f"""
    SELECT at, (SELECT partition FROM {comments} WHERE thread = wanted.thread_id ORDER BY comment LIMIT 1),
           {_of_group("closed", "wanted.thread_id", "''")},
           {_of_group("total", "wanted.thread_id", "wanted.parent_id")}
    FROM {{wanted}}"""
# The threads in a block of groups. A thread's top level sorts first among its groups, so the next block can
# begin after this one's last thread, even if some of that thread's groups were not read.
THREADS = f"""
    SELECT max(thread), count(*),
           {{concat}}(CASE WHEN parent = '' AND total > 0 THEN thread END, '\n'),
           {{concat}}(CASE WHEN parent = '' AND total > 0 THEN CAST(total AS TEXT) END, ' ')
    FROM (SELECT * FROM {groups} WHERE thread BETWEEN :first AND :last ORDER BY thread, parent LIMIT :limit)
         AS block"""

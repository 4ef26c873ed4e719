"""The statements of a write. Rows travel as whole columns, so that Python does nothing for each row."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from sqlalchemy import Connection, Table, func, select, text, true

from betarank.columns.arrays import Ints
from betarank.columns.texts import Texts
from betarank.events.partitioner import partitions_of
from betarank.store.engines import dialect, whole_table_time
from betarank.store.tables import marks

# Rows in one statement: enough to hide its fixed cost, and at most 16 MB of ids.
STATEMENT_ROWS_MAX = 20_000

# Parsing and compiling a statement would cost SQLAlchemy more than sending a small write does.
_statement = lru_cache(text)

_FIRST_MARK = """
    INSERT INTO {marks}
        (partition, identity, checkpoint, newest, writes, method, prior_up, prior_down, recent_writes)
    VALUES (:partition, :identity, :checkpoint, :newest, :writes, :method, :prior_up, :prior_down,
            :recent_writes)
    ON CONFLICT DO NOTHING"""
_NEXT_MARK = """
    UPDATE {marks}
    SET identity = :identity, checkpoint = :checkpoint, newest = :newest, writes = :writes,
        method = :method, prior_up = :prior_up, prior_down = :prior_down, recent_writes = :recent_writes
    WHERE partition = :partition AND identity = :since_identity AND checkpoint = :since_checkpoint
          AND newest = :since_newest AND writes = :since_writes"""


def move_mark(connection: Connection, since: Mapping[str, object] | None, row: dict[str, object]) -> bool:
    """Write a partition's mark if it is still `since`, where None means absent. Returns whether it was."""
    values = row | {f"since_{name}": value for name, value in (since or {}).items()}
    move = (_NEXT_MARK if since else _FIRST_MARK).format(marks=_full_name(connection, marks))
    return bool(connection.execute(_statement(move), values).rowcount)


def upsert(connection: Connection, table: Table, partition: int, columns: dict[str, Any]) -> None:
    for query, parameters in _chunks(connection, columns):
        statement = _upsert_text(table, _full_name(connection, table), ("partition", *columns), query)
        connection.execute(_statement(statement), parameters | {"partition": int(partition)})


@lru_cache
def _upsert_text(table: Table, full_name: str, columns: tuple[str, ...], query: str) -> str:
    keys = table.primary_key.columns.keys()
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in keys)
    # Without a WHERE, SQLite would read ON CONFLICT as part of a join.
    return f"""
        INSERT INTO {full_name} ({", ".join(columns)}) SELECT :partition, * FROM ({query}) AS sent WHERE true
        ON CONFLICT ({", ".join(keys)}) DO UPDATE SET {updates}"""


def delete(connection: Connection, table: Table, threads: Texts) -> None:
    for query, parameters in _chunks(connection, {"thread": threads}):
        statement = f"DELETE FROM {_full_name(connection, table)} WHERE thread IN ({query})"
        connection.execute(_statement(statement), parameters)


def delete_range(
    connection: Connection, table: Table, partition: int, partitions: int, start: bytes, end: bytes | None
) -> None:
    """Delete the partition's threads in a range of ids.

    It goes by each id's hash, because after a resize the rows may still name another partition.
    """
    thread = table.c.thread
    after, before = thread >= start.decode(), (thread < end.decode()) if end else true()
    with whole_table_time(connection):
        while True:
            some = select(thread).distinct().where(after, before).order_by(thread).limit(STATEMENT_ROWS_MAX)
            found = some.subquery().c.thread
            lines, last = connection.execute(
                select(func.aggregate_strings(found, "\n"), func.max(found))
            ).one()
            if last is None:
                return
            threads, after = Texts.split(lines.encode()), thread > last
            ours = np.flatnonzero(partitions_of(threads, partitions) == partition)
            delete(connection, table, threads.take(ours))


def _full_name(connection: Connection, table: Table) -> str:
    """The name with its schema, for `text`. A bare name could find another prefix's table if ours is gone."""
    if not (name := connection.schema_for_object(table)):
        return table.name
    return '"{}".{}'.format(name.replace('"', '""').replace(":", r"\:"), table.name)


def _chunks(connection: Connection, columns: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Queries, with their parameters, that together return these rows."""
    if not len(columns["thread"].size):
        return
    # A thread's rows all point at the same bytes of its id, so this sort puts them together. They then fall
    # on the same 8 KB pages of the indexes, which is faster.
    order = columns["thread"].start.argsort(kind="stable")
    for start in range(0, len(order), STATEMENT_ROWS_MAX):
        part = order[start : start + STATEMENT_ROWS_MAX]
        chunk: dict[str, Texts | Ints] = {
            name: column.take(part) if isinstance(column, Texts) else column[part]
            for name, column in columns.items()
        }
        yield dialect(connection.engine.url).select_columns(chunk)

"""The worker's side of SQL: a copy of the rankings, written some whole threads at a time."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Table, false, func, select, text, true

from betarank.columns.arrays import Ints
from betarank.columns.texts import Texts
from betarank.errors import Failure
from betarank.events.partition import partitions_of
from betarank.state.sql_rows import Rows
from betarank.store import schema, sqlite
from betarank.store.engines import (
    WAYS_OUT,
    Unavailable,
    dialect,
    make_engine,
    parse_url,
    transaction,
    whole_table_time,
)
from betarank.store.tables import FORMAT, comments, groups, marks, sort_keys

if TYPE_CHECKING:
    from betarank.order.methods import Method

__all__ = ["Database", "Mark", "MarkMoved", "Unavailable"]

# Rows in one statement: enough to hide its fixed cost, and at most 16 MB of ids.
STATEMENT_ROWS_MAX = 20_000
# Partitions that write to PostgreSQL at once. More would only contend, and use up its connections.
_CONNECTIONS = 4

_WAYS_OUT = WAYS_OUT | {
    r"permission denied|no schema has been selected": "Grant this user CREATE on a schema of the database.",
    r"not a database|malformed": "Move the file away: the worker fills a new one from Kafka.",
    r"other objects depend": "A betarank table is missing. Drop the rest, and the worker fills new ones.",
}


class Mark(NamedTuple):
    """Which state of a partition the tables hold."""

    identity: str
    checkpoint: int
    """The tables have every change up to this checkpoint."""
    newest: int = 0
    """Some threads may be as of a later one, up to this."""
    writes: int = 0
    """Every transaction raises it, so no two leave the same mark."""

    @property
    def latest(self) -> int:
        """No row is of a later checkpoint. A mark from revision 0001 has no `newest`."""
        return max(self.checkpoint, self.newest)


class MarkMoved(Exception):
    """The stored mark is not the one that the write started from, so nothing was written: read it again."""


class Database:
    """Safe for many threads, with one call at a time for each partition. A call may raise `Unavailable`."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._engine = make_engine(parse_url(url), _CONNECTIONS, writes=True)
        self._in_own_schema = self._engine
        self._lock: sqlite3.Connection | None = None
        self.has_opened = False

    @property
    def cache_bytes(self) -> int:
        """What the database itself may hold in this process."""
        return sqlite.CACHE_BYTES if self._engine.name == "sqlite" else 0

    def claim(self) -> None:
        """On SQLite, become the only worker until `close`."""
        if self._engine.name == "sqlite":
            self._lock = sqlite.claim(self._engine.url)

    def open(self, prefix: str) -> None:
        """Create or migrate the tables.

        Wrong settings are a `Failure` only until they have worked once. After that the cause is more
        likely a restore in progress, which must not stop the votes.
        """
        try:
            with transaction(self._engine) as connection:
                own_schema = schema.prepare(connection, prefix)
        except Unavailable as error:
            if not self.has_opened and (way_out := error.way_out(_WAYS_OUT)):
                raise Failure(f"cannot use {error}. {way_out}") from None
            raise
        self._in_own_schema = self._engine.execution_options(schema_translate_map={None: own_schema})
        self.has_opened = True

    def mark(self, partition: int) -> Mark | None:
        with self._transaction() as connection:
            return read_mark(connection, partition)

    def mark_for_writing(self, partition: int) -> Mark | None:
        """The mark, but `Unavailable` from a database that is read-only or has our tables locked."""
        with self._transaction() as connection:
            for table in (marks, comments, groups):
                connection.execute(table.update().values(partition=partition).where(false()))
            return read_mark(connection, partition)

    def outdate_marks(self, moved: int, partitions: int) -> None:
        """After a resize or a restore at this checkpoint, make any write of an earlier owner fail.

        Its own partition's mark is not enough, as its threads may now be another's.
        """
        with self._transaction() as connection:
            connection.execute(marks.update().where(marks.c.newest < moved).values(newest=moved))
            connection.execute(marks.delete().where(marks.c.partition >= partitions))

    def write(
        self, partition: int, partitions: int, since: Mark | None, to: Mark, method: "Method", rows: Rows
    ) -> None:
        """Apply the rows of one of so many partitions and move its mark, or do neither."""
        changed = rows.comments._asdict()
        changed["sort_key"] = sort_keys(changed.pop("key"))
        with self._transaction() as connection:
            _move_mark(connection, partition, since, to, method)  # First: its lock keeps other writers out.
            for table in (comments, groups):
                if rows.replaced:
                    _delete_range(connection, table, partition, partitions, *rows.replaced)
                else:
                    _delete(connection, table, rows.cleared)
            _upsert(connection, comments, partition, changed)
            _upsert(connection, groups, partition, rows.groups._asdict())

    def close(self) -> None:
        self._engine.dispose()
        if self._lock:
            self._lock.close()

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with schema.expecting(FORMAT, self._engine), transaction(self._in_own_schema) as connection:
            yield connection


def read_mark(connection: Connection, partition: int) -> Mark | None:
    row = connection.execute(select(*marks.c[Mark._fields]).where(marks.c.partition == partition)).first()
    return Mark(*row) if row else None


def _full_name(connection: Connection, table: Table) -> str:
    """The name with its schema, for `text`. A bare name could find another prefix's table if ours is gone."""
    if not (name := connection.schema_for_object(table)):
        return table.name
    return '"{}".{}'.format(name.replace('"', '""').replace(":", r"\:"), table.name)


_FIRST_MARK = """
    INSERT INTO {marks} (partition, identity, checkpoint, newest, writes, method, prior_up, prior_down)
    VALUES (:partition, :identity, :checkpoint, :newest, :writes, :method, :prior_up, :prior_down)
    ON CONFLICT DO NOTHING"""
_NEXT_MARK = """
    UPDATE {marks} SET identity = :identity, checkpoint = :checkpoint, newest = :newest, writes = :writes,
                       method = :method, prior_up = :prior_up, prior_down = :prior_down
    WHERE partition = :partition AND identity = :since_identity AND checkpoint = :since_checkpoint
          AND newest = :since_newest AND writes = :since_writes"""


def _move_mark(
    connection: Connection, partition: int, since: Mark | None, to: Mark, method: "Method"
) -> None:
    values = to._asdict() | {
        "partition": int(partition),
        "method": method.name,
        "prior_up": int(method.prior[0]),
        "prior_down": int(method.prior[1]),
    }
    if since is not None:
        values |= {f"since_{name}": value for name, value in since._asdict().items()}
    move = (_FIRST_MARK if since is None else _NEXT_MARK).format(marks=_full_name(connection, marks))
    if not connection.execute(text(move), values).rowcount:
        raise MarkMoved(f"the mark of partition {partition} is no longer {since}")


def _delete_range(
    connection: Connection, table: Table, partition: int, partitions: int, start: bytes, end: bytes | None
) -> None:
    """The partition's threads in the range. After a resize, their rows may still name another partition."""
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
            _delete(
                connection,
                table,
                threads.take(np.flatnonzero(partitions_of(threads, partitions) == partition)),
            )


def _delete(connection: Connection, table: Table, threads: Texts) -> None:
    for query, parameters in _chunks(connection, {"thread": threads}):
        connection.execute(
            text(f"DELETE FROM {_full_name(connection, table)} WHERE thread IN ({query})"), parameters
        )


def _upsert(connection: Connection, table: Table, partition: int, columns: dict[str, Any]) -> None:
    keys = table.primary_key.columns.keys()
    columns = columns | {"partition": np.full(len(columns["thread"].size), partition)}
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in keys)
    for query, parameters in _chunks(connection, columns):
        insert = f"INSERT INTO {_full_name(connection, table)} ({', '.join(columns)}) {query}"
        connection.execute(
            text(f"{insert} ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {updates}"), parameters
        )


def _chunks(connection: Connection, columns: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Queries, with their parameters, that together return these rows."""
    # A thread's rows share its id's bytes. Sent together, they meet the same index pages, which is faster.
    order = np.argsort(columns["thread"].start, kind="stable")
    for start in range(0, len(order), STATEMENT_ROWS_MAX):
        part = order[start : start + STATEMENT_ROWS_MAX]
        chunk: dict[str, Texts | Ints] = {
            name: column.take(part) if isinstance(column, Texts) else column[part]
            for name, column in columns.items()
        }
        yield dialect(connection.engine.url).select_columns(chunk)

"""The worker's side of SQL: a copy of the rankings, written some whole threads at a time."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, false, select

from betarank.errors import Failure
from betarank.state.sql_rows import Rows
from betarank.store import recent_writes, schema, sqlite, writing
from betarank.store.engines import (
    WAYS_OUT,
    Unavailable,
    make_engine,
    parse_url,
    transaction,
)
from betarank.store.tables import FORMAT, comments, groups, marks, sort_keys

if TYPE_CHECKING:
    from betarank.order.methods import Method

__all__ = ["Database", "Mark", "MarkMoved", "Unavailable"]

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
    """Tells this state from one that other topics of the same name have produced."""
    checkpoint: int
    """The tables have every change up to this checkpoint."""
    newest: int = 0
    """Some threads may already be at a later checkpoint, up to this one."""
    writes: int = 0
    """A count of the transactions, so that no two of them leave the same mark."""

    @property
    def latest(self) -> int:
        """The latest checkpoint that any row is from. In a mark of revision 0001, `newest` is 0."""
        return max(self.checkpoint, self.newest)


class MarkMoved(Exception):
    """The stored mark is not the one that the write started from, so nothing was written: read it again."""


class Database:
    """Any Python thread may call it, one at a time for each partition. A call may raise `Unavailable`."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._engine = make_engine(parse_url(url), _CONNECTIONS, writes=True)
        self._in_own_schema = self._engine
        self._lock: sqlite3.Connection | None = None
        self.has_opened = False
        self._last_written: dict[int, tuple[Mark, Method, list[recent_writes.Write]]] = {}
        """For each partition, what our last write left in its row of `betarank_marks`."""

    @property
    def cache_bytes(self) -> int:
        """The memory that the database takes inside this process."""
        return sqlite.CACHE_BYTES if self._engine.name == "sqlite" else 0

    def claim(self) -> None:
        """On SQLite, become the only worker until `close`."""
        if self._engine.name == "sqlite":
            self._lock = sqlite.claim(self._engine.url)

    def open(self, prefix: str) -> None:
        """Create or migrate the tables.

        A refused login or a missing database is a `Failure` only if this has never worked. Otherwise the
        cause is more likely a restore in progress, which must not stop the counting of votes.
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
        """Read the mark, and raise `Unavailable` if the database is read-only or our tables are locked."""
        with self._transaction() as connection:
            for table in (marks, comments, groups):
                connection.execute(table.update().values(partition=partition).where(false()))
            return read_mark(connection, partition)

    def outdate_marks(self, moved: int, partitions: int) -> None:
        """After a resize or a restore at this checkpoint, make any write of an earlier owner fail.

        Every partition's mark is changed, as an earlier owner's threads may now belong to another partition.
        """
        with self._transaction() as connection:
            connection.execute(marks.update().where(marks.c.newest < moved).values(newest=moved))
            connection.execute(marks.delete().where(marks.c.partition >= partitions))

    def write(
        self, partition: int, partitions: int, since: Mark | None, to: Mark, method: "Method", rows: Rows
    ) -> None:
        """Apply a partition's rows and move its mark, in one transaction. `partitions` is how many exist."""
        changed = rows.comments._asdict()
        changed["sort_key"] = sort_keys(changed.pop("key"))
        recent = self._recent_writes(partition, since, method, rows)
        mark_row = to._asdict() | {
            "partition": int(partition),
            "method": method.name,
            "prior_up": int(method.prior[0]),
            "prior_down": int(method.prior[1]),
            "recent_writes": recent_writes.encode(recent),
        }
        with self._transaction() as connection:
            # The mark comes first, because the lock on its row keeps other writers out.
            if not writing.move_mark(connection, since._asdict() if since else None, mark_row):
                raise MarkMoved(f"the mark of partition {partition} is no longer {since}")
            for table in (comments, groups):
                if rows.replaced:
                    writing.delete_range(connection, table, partition, partitions, *rows.replaced)
                else:
                    writing.delete(connection, table, rows.cleared)
            writing.upsert(connection, comments, partition, changed)
            writing.upsert(connection, groups, partition, rows.groups._asdict())
        self._last_written[partition] = to, method, recent

    def close(self) -> None:
        self._engine.dispose()
        if self._lock:
            self._lock.close()

    def _recent_writes(
        self, partition: int, since: Mark | None, method: "Method", rows: Rows
    ) -> list[recent_writes.Write]:
        """The list goes on from our last write, unless this one may change the answers for any thread."""
        last_mark, last_method, earlier = self._last_written.get(partition, (None, None, []))
        threads = rows.cleared, rows.comments.thread, rows.groups.thread
        is_large = sum(len(each.size) for each in threads) > writing.STATEMENT_ROWS_MAX
        if (since, method) != (last_mark, last_method) or rows.replaced or is_large:
            return recent_writes.with_write([], [])
        return recent_writes.with_write(earlier, {thread for each in threads for thread in each.lines()})

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with schema.expecting(FORMAT, self._engine), transaction(self._in_own_schema) as connection:
            yield connection


def read_mark(connection: Connection, partition: int) -> Mark | None:
    row = connection.execute(select(*marks.c[Mark._fields]).where(marks.c.partition == partition)).first()
    return Mark(*row) if row else None

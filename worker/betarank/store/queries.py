"""Reading the stored rankings: for the read API, `show` and `verify`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import Connection, select, text

from betarank.errors import Failure
from betarank.store import schema
from betarank.store.database import Mark, read_mark
from betarank.store.engines import describe, make_engine, parse_url, transaction, whole_table_time
from betarank.store.tables import VIEW, comments, groups, marks
from betarank.threads.rows import REMOVED


class Comment(NamedTuple):
    comment: str
    up: int
    down: int
    tier: int
    sort_key: int
    weight: int


class Source(NamedTuple):
    """What ranked a thread, and the checkpoint that SQL has reached on its partition."""

    method: str
    prior: tuple[int, int]
    version: int


class Ranked(NamedTuple):
    """A row of the view."""

    thread: str
    parent: str | None
    position: int
    comment: str
    up: int
    down: int


class Reader:
    """Connections of its own, which never write."""

    def __init__(self, url: str, connections: int = 1) -> None:
        self._engine = make_engine(parse_url(url), connections, writes=False)

    @contextmanager
    def snapshot(self) -> Iterator["Snapshot"]:
        """Raises `Unavailable` if SQL fails."""
        with transaction(self._engine) as connection:
            yield Snapshot(connection)

    def close(self) -> None:
        self._engine.dispose()


class Snapshot:
    """The tables at one moment. The top level's parent is the empty string, but None in a `Ranked`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def check(self, prefix: str | None = None) -> None:
        """Raise `Failure` unless a worker has set this database up, for this prefix if one is given."""
        if schema.stored_format(self._connection) is None:
            url = describe(self._connection.engine.url)
            raise Failure(f"{url} holds no rankings. Give the --database that the worker uses.")
        if prefix is not None:
            schema.check_owner(self._connection, prefix)

    def mark(self, partition: int) -> Mark | None:
        return read_mark(self._connection, partition)

    def partition_rows(self, partition: int) -> list[Ranked]:
        """A partition's part of the view, by thread, parent and position."""
        with whole_table_time(self._connection):
            return [
                Ranked(*row) for row in self._connection.execute(_PARTITION_ROWS, {"partition": partition})
            ]

    def partition_totals(self, partition: int) -> dict[tuple[str, str], int]:
        """The number of visible comments under each (thread, parent) that has any."""
        query = select(groups.c.thread, groups.c.parent, groups.c.total)
        with whole_table_time(self._connection):
            rows = self._connection.execute(query.where(groups.c.partition == partition, groups.c.total > 0))
            return {(thread, parent): total for thread, parent, total in rows}

    def thread_rows(self, thread: str) -> list[Ranked]:
        """A thread's part of the view: the top level, then the replies by parent."""
        return [Ranked(*row) for row in self._connection.execute(_THREAD_ROWS, {"thread": thread})]

    def source(self, thread: str) -> Source | None:
        """None for a thread with no stored comment."""
        row = self._connection.execute(_SOURCE, {"thread": thread}).first()
        return Source(row.method, (row.prior_up, row.prior_down), row.checkpoint) if row else None

    def threads(self, start: str, limit: int) -> list[tuple[str, int]]:
        """The first threads whose ids begin with `start`, with their visible top-level comments."""
        bounds = {"start": start, "end": start + "\U0010ffff" * 64, "limit": limit}  # No id is beyond it.
        return [(thread, total) for thread, total in self._connection.execute(_THREADS, bounds)]

    def totals(self, thread: str, parents: Sequence[str]) -> dict[str, int]:
        """The number of visible comments under each of these parents that has ever had one."""
        query = select(groups.c.parent, groups.c.total)
        rows = self._connection.execute(query.where(groups.c.thread == thread, groups.c.parent.in_(parents)))
        return {row.parent: row.total for row in rows}

    def best(self, thread: str, parent: str, limit: int) -> list[Comment]:
        """The first visible comments of a group, at a cost that does not depend on its size."""
        rows = self._connection.execute(_BEST, {"thread": thread, "parent": parent, "limit": limit})
        return [Comment(*row) for row in rows]


_VIEW_ORDER = "ORDER BY thread, coalesce(parent, ''), position"
_THREAD_ROWS = text(f"SELECT * FROM {VIEW} WHERE thread = :thread {_VIEW_ORDER}")
_PARTITION_ROWS = text(f"""
    SELECT * FROM {VIEW}
    WHERE thread IN (SELECT thread FROM {comments} WHERE partition = :partition) {_VIEW_ORDER}""")
_SOURCE = text(f"""
    SELECT method, prior_up, prior_down, checkpoint FROM {marks}
    WHERE partition = (SELECT partition FROM {comments} WHERE thread = :thread ORDER BY comment LIMIT 1)""")
_THREADS = text(f"""
    SELECT thread, total FROM {groups}
    WHERE thread BETWEEN :start AND :end AND parent = '' AND total > 0 ORDER BY thread LIMIT :limit""")
_BEST = text(f"""
    SELECT comment, up, down, tier, sort_key, weight FROM {comments}
    WHERE thread = :thread AND parent = :parent AND tier > {REMOVED}
    ORDER BY tier DESC, sort_key DESC, weight DESC, comment LIMIT :limit""")

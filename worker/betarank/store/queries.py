"""Reading the stored rankings: for the read API, `show`, `status` and `verify`."""

import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import (
    Connection,
    CursorResult,
    Executable,
)

from betarank.columns.arrays import Ints
from betarank.columns.texts import Texts
from betarank.errors import Failure
from betarank.store import schema, statements
from betarank.store.database import Mark, read_mark
from betarank.store.engines import describe, make_engine, parse_url, transaction, whole_table_time
from betarank.store.tables import FORMAT

# Rows of a whole partition that are fetched at once: at most 5 MB.
_STREAMED_ROWS = 5000


class Comment(NamedTuple):
    comment: str
    up: int
    down: int
    tier: int
    sort_key: int
    weight: int


class Comments(NamedTuple):
    comment: Texts
    up: Ints
    down: Ints
    tier: Ints
    sort_key: Ints
    weight: Ints

    def rows(self, which: Ints) -> list[Comment]:
        numbers = (column[which].tolist() for column in self[1:])
        return list(map(Comment, self.comment.take(which).strings(), *numbers))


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
        self.name = describe(self._engine.url)

    @property
    def file_is_missing(self) -> bool:
        """Whether this is an SQLite file that no worker has made yet."""
        return self._engine.name == "sqlite" and not Path(str(self._engine.url.database)).exists()

    @contextmanager
    def snapshot(self) -> Iterator["Snapshot"]:
        """Raises `Unavailable` if SQL fails."""
        with transaction(self._engine) as connection:
            yield Snapshot(connection)

    def close(self) -> None:
        """The next snapshot connects again."""
        self._engine.dispose()


class Snapshot:
    """The tables at one moment. The top level's parent is the empty string, but None in a `Ranked`."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._dialect = connection, connection.dialect.name

    def is_set_up(self, prefix: str | None = None) -> bool:
        """Whether a worker has made the tables. `Failure` if it was a newer one, or of another prefix."""
        if schema.stored_format(self._connection) is None:
            return False
        if prefix is not None:
            schema.check_owner(self._connection, prefix)
        return True

    def check(self, prefix: str | None = None) -> None:
        """Raise `Failure` unless a worker has set this database up, for this prefix if one is given."""
        if not self.is_set_up(prefix):
            url = describe(self._connection.engine.url)
            raise Failure(f"{url} holds no rankings. Give the --database that the worker uses.")

    def check_format(self) -> None:
        """Raise `Failure` if the tables are of an older format, whose marks this release can't read."""
        if (stored := schema.stored_format(self._connection)) not in (None, FORMAT):
            url = describe(self._connection.engine.url)
            raise Failure(f"{url} has stored format {stored}: a worker of this release must run first")

    def mark(self, partition: int) -> Mark | None:
        return read_mark(self._connection, partition)

    def marks(self) -> dict[int, Mark]:
        """By partition, with only the fields that every stored format has."""
        return {partition: Mark(*fields) for partition, *fields in self._run(statements.MARKS)}

    def methods(self) -> set[str]:
        """What the partitions are ranked by: one method, except while that is being changed."""
        return set(self._run(statements.METHODS).scalars())

    @contextmanager
    def partition(self, partition: int) -> Iterator[tuple[Iterator[Any], Iterator[Any]]]:
        """A partition's visible comments and its totals above 0, each by thread and parent, as they are read.

        They are (thread, parent, comment, up, down), best first, and (thread, parent, total).
        """
        with (
            whole_table_time(self._connection),
            closing(self._stream(statements.PARTITION_ROWS, partition=partition)) as rows,
            closing(self._stream(statements.TOTALS, partition=partition)) as totals,
        ):
            yield chain.from_iterable(rows), chain.from_iterable(totals)

    def thread_rows(self, thread: str) -> list[Ranked]:
        """A thread's part of the view: the top level, then the replies by parent."""
        return [Ranked._make(row) for row in self._run(statements.THREAD_ROWS, thread=thread)]

    def source(self, thread: str) -> Source | None:
        """None for a thread with no stored comment."""
        row = self._run(statements.SOURCE, thread=thread).first()
        return Source(row.method, (row.prior_up, row.prior_down), row.checkpoint) if row else None

    def threads(self, start: str, limit: int) -> dict[str, int]:
        """The first threads whose ids begin with `start`, and how many comments show at their top level."""
        end = start + "\U0010ffff" * 64  # No id is long enough to pass it.
        return self._by_id(statements.THREADS, start=start, end=end, limit=limit)

    def total(self, thread: str, parent: str) -> int:
        """The number of visible comments in a group."""
        return self._run(statements.TOTAL, thread=thread, parent=parent).scalar() or 0

    def reply_totals(self, thread: str, parents: list[str]) -> dict[str, int]:
        """The number of visible direct replies, for each of these that has a reply, visible or removed."""
        return self._by_id(statements.reply_totals(self._dialect), thread=thread, ids=_json(parents))

    def removed_replies(self, thread: str, parents: list[str], limit: int) -> dict[str, str]:
        """At most `limit` of the removed direct replies to these, each with its parent."""
        query = statements.removed_replies(self._dialect)
        found = self._by_id(query, thread=thread, ids=_json(parents), limit=limit)
        return {reply: parents[at] for reply, at in found.items()}

    def best(
        self,
        thread: str,
        parent: str,
        limit: int,
        *,
        with_removed: bool = False,
        after: Comment | None = None,
    ) -> list[Comment]:
        """The first comments of a group, or those that sort after one, read from the index.

        Removed ones, if they are asked for, follow the visible ones and have a tally of zeros.
        """
        found: list[Comment] = []
        group = {"thread": thread, "parent": parent, **(after._asdict() if after else {})}
        for condition in (statements.TIED_AFTER, statements.WORSE) if after else ("true",):
            query = statements.group(with_removed, condition)
            ids, numbers = self._packed(query, **group, limit=limit - len(found))
            found += map(Comment, ids.split("\n"), *numbers.reshape(-1, 5).T.tolist())
        return found

    def _run(self, query: Executable, /, **values: object) -> CursorResult[*tuple[Any, ...]]:
        return self._connection.execute(query, values)

    def _stream(self, query: Executable, /, **values: object) -> Generator[Sequence[Any], None, None]:
        """A query's rows, some at a time. On PostgreSQL they come through a cursor on the server."""
        with self._connection.execute(query, values, execution_options={"stream_results": True}) as result:
            yield from result.partitions(_STREAMED_ROWS)

    def _packed(self, query: Executable, /, **values: object) -> tuple[str, Ints]:
        """A packed statement's ids, one a line, and its numbers, row after row."""
        ids, numbers = self._run(query, **values).one()
        return ids or "", np.fromstring(numbers or "", np.int64, sep=" ")

    def _by_id(self, query: Executable, /, **values: object) -> dict[str, int]:
        ids, numbers = self._packed(query, **values)
        return dict(zip(ids.split("\n"), numbers.tolist(), strict=False))


def _json(ids: list[str]) -> str:
    return json.dumps(ids, ensure_ascii=False)

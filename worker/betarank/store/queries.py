"""Reading the stored rankings: for the read API, `show`, `status` and `verify`."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from sqlalchemy import Connection, CursorResult, TextClause

from betarank.columns.arrays import Ints
from betarank.errors import Failure
from betarank.order.created import UNDATED
from betarank.store import schema, statements
from betarank.store.database import Mark, read_mark
from betarank.store.engines import describe, make_engine, parse_url, transaction, whole_table_time
from betarank.store.tables import FORMAT

# Rows that are fetched at once when a whole partition is read: at most 5 MB.
_STREAMED_ROWS = 5000


GroupId = tuple[str, str]
"""A thread and a parent."""


class Comment(msgspec.Struct, array_like=True, frozen=True, gc=False):
    comment: str
    up: int
    down: int
    tier: int
    sort_key: int
    weight: int
    created: int = UNDATED


_comments_from_json = msgspec.json.Decoder(list[Comment]).decode


class PartitionHead(NamedTuple):
    """What the read API needs of a partition's row in `betarank_marks`."""

    checkpoint: int
    method: str
    prior_up: int
    prior_down: int
    recent_writes: bytes | None
    """As `recent_writes.py` encodes them. None until a worker of this release has written the partition."""


class Source(NamedTuple):
    """What a page says about its group apart from the comments."""

    partition: int
    method: str
    prior: tuple[int, int]
    version: int
    """The checkpoint that SQL has reached on the partition."""
    closed: bool
    total: int
    """The visible comments of the group that was asked about."""


class Link(NamedTuple):
    """A comment in a chain of replies."""

    row: Comment
    parent: str
    total: int
    """The visible comments of its group."""


class ThreadBlock(NamedTuple):
    threads: list[str]
    totals: Ints
    """Their visible comments at the top level. A thread with none is left out."""
    rest: str | None
    """The last thread that was read, listed or not, if more may follow it."""


class Ranked(NamedTuple):
    """A row of the view."""

    thread: str
    parent: str | None
    position: int
    comment: str
    up: int
    down: int


class Reader:
    """A pool of read-only connections. Any Python thread may take a snapshot."""

    def __init__(self, url: str, connections: int = 1) -> None:
        self._engine = make_engine(parse_url(url), connections, writes=False)
        self.name = describe(self._engine.url)
        self.format = FORMAT
        """The stored format that statements are written for. `Snapshot.is_set_up` corrects it."""

    @property
    def file_is_missing(self) -> bool:
        """Whether this is an SQLite file that no worker has made yet."""
        return self._engine.name == "sqlite" and not Path(str(self._engine.url.database)).exists()

    @contextmanager
    def snapshot(self) -> Iterator["Snapshot"]:
        """Raises `Unavailable` if SQL fails."""
        with (
            schema.expecting(self.format, self._engine),
            transaction(self._engine, reconnects=True) as connection,
        ):
            yield Snapshot(self, connection)

    def close(self) -> None:
        """Close the idle connections. The reader stays usable, as the next snapshot connects again."""
        self._engine.dispose()


class Snapshot:
    """The tables at one moment. The top level's parent is the empty string, but None in a `Ranked`."""

    def __init__(self, reader: Reader, connection: Connection) -> None:
        self._reader, self._connection = reader, connection
        # What has been read once, or ahead of its use. It can't change within a snapshot.
        self._heads: dict[int, PartitionHead] | None = None
        self._sources: dict[GroupId, Source | None] = {}
        self._read_ahead: dict[tuple[str, GroupId], tuple[int, list[Comment]]] = {}
        """By statement and group: the limit that was asked for, and the comments found."""

    def is_set_up(self, prefix: str | None = None) -> bool:
        """Whether a worker has made the tables. Raises `Failure` for a newer format or another prefix."""
        if (stored := schema.stored_format(self._connection)) is None:
            return False
        self._reader.format = stored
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
        return {head.method for head in self.heads().values()}

    def heads(self) -> dict[int, PartitionHead]:
        if self._heads is None:
            self._heads = {row[0]: PartitionHead(*row[1:]) for row in self._run(statements.HEADS).all()}
        return self._heads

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

    def source(self, thread: str, parent: str = "") -> Source | None:
        """None if the thread has no stored comment."""
        if (thread, parent) not in self._sources:
            self.read_sources([(thread, parent)])
        return self._sources[thread, parent]

    def read_sources(self, groups: Iterable[GroupId]) -> None:
        """Read in one statement what `source` will give for each of these."""
        if not (distinct := list(set(groups))):
            return
        heads = self.heads()
        for at, partition, closed, total in self._run(statements.SOURCES, groups=_json(distinct)).all():
            source = None
            if head := heads.get(partition):
                prior = head.prior_up, head.prior_down
                source = Source(partition, head.method, prior, head.checkpoint, bool(closed), total)
            self._sources[distinct[at]] = source

    def threads(self, start: str, after: str, groups: int) -> ThreadBlock:
        """The threads whose ids follow `after` and begin with `start`, among the next `groups` groups."""
        # No id holds a control character, so none sorts between `after` and `first`. And no id that begins
        # with `start` is long enough to sort after `last`.
        first, last = max(start, after + "\x01"), start + "\U0010ffff" * 64
        end, count, ids, totals = self._run(statements.THREADS, first=first, last=last, limit=groups).one()
        return ThreadBlock(ids.split("\n") if ids else [], _numbers(totals), end if count == groups else None)

    def lineage(self, thread: str, comment: str, limit: int) -> list[Link]:
        """A comment, its parent and so on, up to the top level, a missing one, a repeat or the limit."""
        found = self._run(statements.LINEAGE, thread=thread, ids=_json([comment]), limit=limit)
        links = {row[0]: Link(Comment(*row), parent, total) for *row, parent, total in found}
        lineage = []
        while link := links.pop(comment, None):
            lineage.append(link)
            comment = link.parent
        return lineage

    def positions(self, thread: str, comments: list[str], menu_method: str | None = None) -> dict[str, int]:
        """Where these visible comments stand in their groups, from 1: as stored, or by the sort menu."""
        return self._by_id(statements.positions(menu_method), thread=thread, ids=_json(comments))

    def reply_totals(self, thread: str, parents: list[str]) -> dict[str, int]:
        """The number of visible direct replies, for each of these that has a reply, visible or removed."""
        return self._by_id(statements.REPLY_TOTALS, thread=thread, ids=_json(parents))

    def removed_replies(self, thread: str, parents: list[str], limit: int) -> dict[str, str]:
        """At most `limit` of the removed direct replies to these, each with its parent."""
        found = self._by_id(statements.REMOVED_REPLIES, thread=thread, ids=_json(parents), limit=limit)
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
        if not after:
            return self._first(statements.best(with_removed, "true"), (thread, parent), limit)
        found: list[Comment] = []
        for condition in (statements.TIED_AFTER, statements.WORSE):
            query = statements.best(with_removed, condition)
            found += self._comments(query, [(thread, parent)], limit - len(found), after)[thread, parent]
        return found

    def read_best(self, groups: list[GroupId], limit: int, *, with_removed: bool = False) -> None:
        """Read in one statement what `best` will give for each of these, up to this limit."""
        self._read_first(statements.best(with_removed, "true"), groups, limit)

    def first_by(
        self, menu_method: str, thread: str, parent: str, limit: int, after: Comment | None
    ) -> list[Comment]:
        """The first visible comments by a method of the sort menu, or those that sort after a given one."""
        query = statements.first_by(menu_method, bool(after))
        if not after:
            return self._first(query, (thread, parent), limit)
        return self._comments(query, [(thread, parent)], limit, after)[thread, parent]

    def read_first_by(self, menu_method: str, groups: list[GroupId], limit: int) -> None:
        """Read in one statement what `first_by` will give for each of these, up to this limit."""
        self._read_first(statements.first_by(menu_method, False), groups, limit)

    def _first(self, query: str, group: GroupId, limit: int) -> list[Comment]:
        limit_read, found = self._read_ahead.get((query, group), (0, []))
        return found[:limit] if limit <= limit_read else self._comments(query, [group], limit, None)[group]

    def _read_first(self, query: str, groups: list[GroupId], limit: int) -> None:
        if groups:
            found = self._comments(query, list(set(groups)), limit, None)
            self._read_ahead |= {(query, group): (limit, comments) for group, comments in found.items()}

    def _comments(
        self, query: str, groups: list[GroupId], limit: int, after: Comment | None
    ) -> dict[GroupId, list[Comment]]:
        bound = msgspec.structs.asdict(after) if after else {}
        found = self._run(query, groups=_json(groups), limit=limit, **bound).all()
        return {groups[at]: _comments_from_json(rows or "[]") for at, rows in found}

    def _executable(self, query: str) -> TextClause:
        return statements.executable(query, self._connection.dialect.name, self._reader.format)

    def _run(self, query: str, /, **values: object) -> CursorResult[*tuple[Any, ...]]:
        return self._connection.execute(self._executable(query), values)

    def _stream(self, query: str, /, **values: object) -> Generator[Sequence[Any], None, None]:
        """A query's rows, some at a time. On PostgreSQL they come through a cursor on the server."""
        options = {"stream_results": True}
        with self._connection.execute(self._executable(query), values, execution_options=options) as result:
            yield from result.partitions(_STREAMED_ROWS)

    def _by_id(self, query: str, /, **values: object) -> dict[str, int]:
        """The result of a statement that gives its ids as one text and their numbers as another."""
        ids, numbers = self._run(query, **values).one()
        return dict(zip((ids or "").split("\n"), _numbers(numbers).tolist(), strict=False))


def _json(ids: list[str] | list[GroupId]) -> str:
    return msgspec.json.encode(ids).decode()


def _numbers(packed: str | None) -> Ints:
    return np.fromstring(packed or "", np.int64, sep=" ")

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
from betarank.columns.texts import Texts
from betarank.errors import Failure
from betarank.order.created import UNDATED
from betarank.store import schema, statements
from betarank.store.database import Mark, read_mark
from betarank.store.engines import describe, make_engine, parse_url, transaction, whole_table_time
from betarank.store.tables import FORMAT

# Rows of a whole partition that are fetched at once: at most 5 MB.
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


class Comments(NamedTuple):
    comment: Texts
    up: Ints
    down: Ints
    tier: Ints
    sort_key: Ints
    weight: Ints
    created: Ints

    def rows(self, which: Ints) -> list[Comment]:
        numbers = (column[which].tolist() for column in self[1:])
        return list(map(Comment, self.comment.take(which).strings(), *numbers))


class PartitionHead(NamedTuple):
    """What the read API needs of a partition's row in `betarank_marks`."""

    checkpoint: int
    method: str
    prior_up: int
    prior_down: int
    recent_writes: bytes | None
    """As `recent_writes.py` encodes them. None until a worker of this release has written the partition."""


class Source(NamedTuple):
    """What ranked a thread, and the checkpoint that SQL has reached on its partition."""

    partition: int
    method: str
    prior: tuple[int, int]
    version: int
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
    """Connections of its own, which never write."""

    def __init__(self, url: str, connections: int = 1) -> None:
        self._engine = make_engine(parse_url(url), connections, writes=False)
        self.name = describe(self._engine.url)
        self.format = FORMAT
        """The stored format that snapshots expect. Their `is_set_up` corrects it."""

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
        """The next snapshot connects again."""
        self._engine.dispose()


class Snapshot:
    """The tables at one moment. The top level's parent is the empty string, but None in a `Ranked`."""

    def __init__(self, reader: Reader, connection: Connection) -> None:
        self._reader, self._connection = reader, connection
        # What has been read once, or ahead of its use. It can't change within a snapshot.
        self._heads: dict[int, PartitionHead] | None = None
        self._sources: dict[GroupId, Source | None] = {}
        self._best: dict[tuple[GroupId, bool], tuple[int, list[Comment]]] = {}
        """By group and `with_removed`: the limit that was asked for, and the comments found."""

    def is_set_up(self, prefix: str | None = None) -> bool:
        """Whether a worker has made the tables. `Failure` if it was a newer one, or of another prefix."""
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
        """By id, the threads after this one that begin with `start`, as far as so many groups reach."""
        # No id holds a control character, and none is long enough to pass `last`.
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
        """Of visible comments in their groups, from 1: in the stored order, or in one of the sort menu."""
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
        group = thread, parent
        if not after:
            limit_read, found = self._best.get((group, with_removed), (0, []))
            if limit <= limit_read:
                return found[:limit]
        found = []
        for condition in (statements.TIED_AFTER, statements.WORSE) if after else ("true",):
            query = statements.best(with_removed, condition)
            found += self._comments(query, [group], limit - len(found), after)[group]
        return found

    def read_best(self, groups: list[GroupId], limit: int, *, with_removed: bool = False) -> None:
        """Read in one statement what `best` will give for each of these, up to this limit."""
        if groups:
            found = self._comments(statements.best(with_removed, "true"), list(set(groups)), limit, None)
            self._best |= {(group, with_removed): (limit, comments) for group, comments in found.items()}

    def first_by(
        self, menu_method: str, thread: str, parent: str, limit: int, after: Comment | None
    ) -> list[Comment]:
        """The first visible comments under one of the sort menu, or those after one with the tally it had."""
        query = statements.first_by(menu_method, bool(after))
        return self._comments(query, [(thread, parent)], limit, after)[thread, parent]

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

    def _packed(self, query: str, /, **values: object) -> tuple[str, Ints]:
        """A packed statement's ids, one a line, and its numbers, row after row."""
        ids, numbers = self._run(query, **values).one()
        return ids or "", _numbers(numbers)

    def _by_id(self, query: str, /, **values: object) -> dict[str, int]:
        ids, numbers = self._packed(query, **values)
        return dict(zip(ids.split("\n"), numbers.tolist(), strict=False))


def _json(ids: list[str] | list[GroupId]) -> str:
    return msgspec.json.encode(ids).decode()


def _numbers(packed: str | None) -> Ints:
    return np.fromstring(packed or "", np.int64, sep=" ")

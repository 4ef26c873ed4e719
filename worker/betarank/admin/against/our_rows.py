"""Our tallies as readers see them: the visible comments in the workers' database."""

from collections.abc import Iterator
from itertools import islice

from betarank.admin.against.suspects import Row
from betarank.state.sql_rows import REMOVED
from betarank.store.queries import Reader as SqlReader

# Rows that are passed on at once: about 3 MB.
_BATCH_ROWS = 10_000
# Rows that a scan reads in the time that it takes to look one comment up.
_LOOKUP_ROWS = 100


class OurRows:
    def __init__(self, sql: SqlReader, partitions: int, with_parents: bool) -> None:
        self._sql, self._partitions, self._with_parents = sql, partitions, with_parents
        self._count = 0

    def all(self) -> Iterator[list[Row]]:
        self._count = 0
        for partition in range(self._partitions):
            with self._sql.snapshot() as snapshot, snapshot.partition(partition) as (rows, _):
                while batch := list(islice(rows, _BATCH_ROWS)):
                    self._count += len(batch)
                    yield [
                        (thread, comment, up, down, parent if self._with_parents else "")
                        for thread, parent, comment, up, down in batch
                    ]

    def at_least(self, comments: list[tuple[str, str]]) -> Iterator[list[Row]]:
        """The rows of these (thread, comment) pairs, and perhaps others. `all` must have been read before."""
        if len(comments) * _LOOKUP_ROWS > self._count:
            yield from self.all()
            return
        with self._sql.snapshot() as snapshot:
            yield [
                (thread, comment, row.up, row.down, parent if self._with_parents else "")
                for thread, comment in comments
                if "\0" not in thread + comment  # SQLite allows NUL in an id, and PostgreSQL refuses it.
                for row, parent, _ in snapshot.lineage(thread, comment, 1)
                if row.tier != REMOVED
            ]

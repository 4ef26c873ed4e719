"""The site's own tallies, from the user's query."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from math import isfinite

from betarank.admin.against.suspects import Row
from betarank.errors import BadInput
from betarank.events.limits import COUNT_MAX
from betarank.store.user_query import Query, Value

_NEEDED = ("thread", "comment", "up", "down")
# Ids that can stand in SQL with no escaping, in any dialect. If one is not like this, the whole query runs.
_PLAIN_TEXT, _INTEGER = re.compile(r"[\w .@/+=-]+", re.ASCII), re.compile(r"0|-?[1-9][0-9]*")


class SiteRows:
    def __init__(self, url: str, sql: str) -> None:
        """Checks the query and its columns, so that a mistake shows before anything long begins."""
        self._url, self._sql = url, sql
        with Query(url, sql).run() as result:
            self._names = result.names
        self._places = _places(self._names)
        self.has_parents = "parent" in self._places
        self._comment_types: set[type] = set()
        self._can_narrow = True

    def all(self) -> Iterator[list[Row]]:
        return self._read(self._sql)

    def at_least(self, comments: set[str]) -> Iterator[list[Row]]:
        """The rows with these comments' ids, and perhaps others. `all` must have been read before."""
        if self._can_narrow and (narrowed := self._narrowed(comments)):
            try:
                yield from self._read(narrowed)
                return
            except BadInput:  # Not every query can be a subquery, nor every id of ours a UUID.
                self._can_narrow = False
        yield from self.all()

    def _narrowed(self, comments: set[str]) -> str | None:
        """The user's query, limited to these comments, or None if their ids can't be written into SQL.

        The literals have the column's own type, so that the database can use its indexes.
        """
        if self._comment_types == {int}:
            literals = [comment for comment in comments if _INTEGER.fullmatch(comment)]
        elif self._comment_types == {str} and all(map(_PLAIN_TEXT.fullmatch, comments)):
            literals = [f"'{comment}'" for comment in comments]
        else:
            return None
        inner, column = self._sql.rstrip("; \t\r\n"), self._names[self._places["comment"]]
        return (
            f'SELECT * FROM (\n{inner}\n) AS site WHERE site."{column}" IN ({",".join(literals) or "NULL"})'
        )

    def _read(self, sql: str) -> Iterator[list[Row]]:
        with Query(self._url, sql).run() as result:
            for rows in result.batches:
                columns = list(zip(*rows, strict=True))
                cells = {field: columns[place] for field, place in self._places.items()}
                self._comment_types.update(map(type, cells["comment"]))
                threads, comments = _ids("thread", cells["thread"]), _ids("comment", cells["comment"])
                up, down = _counts("up", cells["up"], comments), _counts("down", cells["down"], comments)
                parents = _ids("parent", cells["parent"]) if self.has_parents else [""] * len(rows)
                yield list(zip(threads, comments, up, down, parents, strict=True))


def _places(names: list[str]) -> dict[str, int]:
    """The index of each field among the query's columns."""
    folded = [name.lower() for name in names]
    if missing := [field for field in _NEEDED if field not in folded]:
        raise BadInput(
            f"the query has no column named {' or '.join(missing)}: it has {', '.join(map(repr, names))}. "
            "With AS, name them thread, comment, up, down and perhaps parent"
        )
    fields = [field for field in (*_NEEDED, "parent") if field in folded]
    if repeated := [field for field in fields if folded.count(field) > 1]:
        raise BadInput(f"the query has two columns named {repeated[0]}")
    return {field: folded.index(field) for field in fields}


def _ids(field: str, values: Sequence[Value]) -> list[str]:
    def as_id(value: Value) -> str:
        if field == "parent" and value in (None, ""):
            return ""
        if isinstance(value, str) and value:
            return value
        if (number := _whole(value)) is None:
            raise BadInput(
                f"the query gives {_spelt(value)} as a `{field}`, which must be text or an integer"
            )
        return str(number)

    return [str(value) if type(value) is int else as_id(value) for value in values]


def _counts(field: str, values: Sequence[Value], comments: list[str]) -> list[int]:
    """A null counts as 0, as it is SQL's sum of no votes."""
    counts = []
    for value, comment in zip(values, comments, strict=True):
        count = value if type(value) is int else 0 if value is None else _whole(value)
        if count is None or not 0 <= count <= COUNT_MAX:
            raise BadInput(
                f"the query gives {_spelt(value)} as `{field}` of comment {comment!r}, which must be a count "
                f"of votes, from 0 to {COUNT_MAX:,}"
            )
        counts.append(count)
    return counts


def _whole(value: Value) -> int | None:
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    return int(value) if is_number and isfinite(value) and value == int(value) else None  # type: ignore[arg-type]


def _spelt(value: Value) -> str:
    return "NULL" if value is None else f"{value!r:.60}" if isinstance(value, str | bytes) else str(value)

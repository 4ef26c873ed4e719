"""Rows of cells as events. Every kind of input passes through here, so all agree.

A field that a row gives is used or refused. On a vote or on counts, the fields of a comment make a `comment`
event of their own, which follows the row's.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from betarank.columns.arrays import Flags, Ints
from betarank.columns.texts import ABSENT, Texts
from betarank.errors import BadInput
from betarank.events.batch import TOP_LEVEL, UNSET, Batch, Kind, Word
from betarank.events.check import check
from betarank.events.types import EVENTS
from betarank.files.cells import Cells, Rows, column_of, ignoring
from betarank.files.counts import CountsTable
from betarank.files.header import SECOND_HEADER
from betarank.files.hints import warn_of_unused
from betarank.files.layout import FIELDS, SKIPPED, Layout, fold
from betarank.files.lines import BadLine, Chunk
from betarank.files.numbers import CreatedTimes, Versions, whole_number
from betarank.files.parents import Parents
from betarank.files.votes import Votes

_KINDS = {event.kind.name.lower(): event.kind for event in EVENTS}
_MODES = Word.RETRACT, Word.ANONYMISE
_WORDS: dict[str, dict[str, int]] = {
    "status": {word.name.lower(): word for word in Word if word not in (Word.ABSENT, *_MODES)},
    "mode": {word.name.lower(): word for word in _MODES},
}
_TRUTHS = {"true": 1, "false": 0, "1": 1, "0": 0, "yes": 1, "no": 0, "t": 1, "f": 0}
_COUNTS = ("up", "down", "total")
_OF_A_COMMENT = ("parent", "status", "pinned", "created")

# What a row may give besides its event's own fields. Counts and erasures always apply, as if by force.
_BESIDES = {Kind.VOTE: _OF_A_COMMENT, Kind.COUNTS: (*_OF_A_COMMENT, "total", "force"), Kind.ERASE: ("force",)}
# For each field, whether a row of each kind may give it.
_MAY_GIVE = {
    field: np.array(
        [*(field in ("type", *each.__struct_fields__, *_BESIDES.get(each.kind, ())) for each in EVENTS), True]
    )
    for field in FIELDS
}


class Table:
    """Reads one input. `unit` is what its rows' numbers count.

    JSON has no `header`. There the first row about a thread tells whether rows name their threads.
    """

    def __init__(self, layout: Layout, header: Sequence[str] = (), unit: str = "line") -> None:
        self._layout, self._header, self._unit = layout, header, unit
        self._versions, self._times = Versions(layout.zone), CreatedTimes(layout.zone, layout.warn)
        self._votes, self._parents = Votes(layout), Parents(layout)
        self._knows_thread = False
        self._only_thread: str | None = None
        self._fields_seen = {*layout.places(header)}
        warn_of_unused(header, layout)

    def read(self, source: Iterable[Rows]) -> Iterator[Chunk]:
        """The events of all the input's remaining rows. The last checks follow the last of them."""
        with closing(CountsTable(self._unit)) as counts:
            for rows in source:
                if len(rows.line) and len((chunk := self._events(rows, counts)).line):
                    yield chunk
            counts.check()
        for name, column in self._layout.columns.items():
            if column and name not in self._fields_seen:
                raise BadInput(f"--columns names {column!r}, but no event has it")
        if self._layout.votes and "vote" not in self._fields_seen:
            raise BadInput("--votes says what votes mean, but there is no vote column")
        self._votes.finish()
        self._parents.finish()

    def passed(self, chunk: Chunk) -> Chunk:
        """Take note of checked events that need no reading, and come before any rows."""
        batch = chunk.batch
        self._knows_thread |= bool(batch.about_threads.any())
        self._versions.saw_numbers(batch.version)
        self._times.saw_numbers(batch.created)
        self._parents.settle(batch, batch.kind == Kind.COMMENT)
        return chunk

    def _events(self, rows: Rows, counts: CountsTable) -> Chunk:
        line = rows.line
        self._fields_seen |= rows.cells.keys()
        cells = {name: Cells(name, column, line) for name, column in rows.cells.items()}
        self._refuse_a_second_header(cells, line)
        kind = self._kinds(cells, len(line))
        batch = Batch.blank(len(line))._replace(kind=kind)
        if (kind == Kind.VOTE).any():
            column = cells.get("vote") or Cells("vote", column_of([b""] * len(line), pa.string()), line)
            batch = batch._replace(vote=self._votes.of(column, kind == Kind.VOTE, line))
            kind[batch.vote == SKIPPED] = Kind.SKIP
        _refuse_strays(cells, kind, line)
        batch = batch._replace(thread=self._threads(cells, batch.about_threads, line))
        batch = self._with_counts(self._with_fields(batch, cells, line), cells, line)

        # In a table of several types, a vote's parent is null just because votes have none.
        typed = np.full(len(line), "type" in cells)
        if "type" in cells and not self._header:
            typed = cells["type"].given | cells["type"].null
        placed = (kind == Kind.COMMENT) | (~typed & (kind <= Kind.COUNTS))
        if "parent" in cells:
            batch.parent.size[placed & cells["parent"].null] = TOP_LEVEL
        self._parents.settle(batch, placed | (batch.parent.size > 0))

        chunk = _with_comment_events(Chunk(batch, line))
        if rejects := check(chunk.batch):
            raise BadLine(chunk.line[rejects[0].index], rejects[0].message)
        if (bare_counts := ~typed & (kind == Kind.COUNTS)).any():
            counts.add(Chunk(batch, line).take(bare_counts))
        return chunk.take(chunk.batch.kind != Kind.SKIP)

    def _refuse_a_second_header(self, cells: dict[str, Cells], line: Ints) -> None:
        """As wide as the first, it could be skipped as a vote, and the columns below be in another order."""
        names = {*map(fold, self._header)} - {""}
        telling = cells.get("vote") or cells.get("up")
        if names and telling and telling.may_have_letters:
            is_a_name = telling.parsed(telling.given, lambda text: fold(text) in names, absent=0)
            for row in np.flatnonzero(is_a_name).tolist():
                if sum(fold(column.at(row)) in names for column in cells.values()) > 1:
                    raise BadLine(line[row], SECOND_HEADER)

    def _kinds(self, cells: dict[str, Cells], count: int) -> Ints:
        """A row with no type is a vote, or counts if it has those and no vote. An empty one is skipped."""

        def gives(*names: str) -> Flags:
            given = [cells[name].given for name in names if name in cells]
            return np.logical_or.reduce(given) if given else np.zeros(count, np.bool_)

        is_counts = gives(*_COUNTS) & ~gives("vote")
        if self._header and "up" in cells and "vote" not in cells:
            is_counts[:] = True
        # A spreadsheet has empty rows, but a JSON object with none of our fields is a mistake.
        used = gives(*cells) | (not self._header)
        kind = np.where(used, np.where(is_counts, Kind.COUNTS, Kind.VOTE), Kind.SKIP)
        if "type" not in cells:
            return kind
        return np.where(cells["type"].given, cells["type"].words(used, _KINDS, Kind.SKIP), kind)

    def _with_fields(self, batch: Batch, cells: dict[str, Cells], line: Ints) -> Batch:
        rows, columns = batch.kind != Kind.SKIP, dict[str, Any]()
        for name, column in cells.items():
            if name in ("comment", "voter", "parent"):
                columns[name] = column.texts()
            elif name in _WORDS:
                columns[name] = column.words(rows, _WORDS[name], Word.ABSENT)
            elif name in ("pinned", "force"):
                columns[name] = column.words(rows, _TRUTHS, UNSET)
            elif name == "previous":
                columns[name] = self._votes.previous(column, rows, line)
            elif name in ("version", "created"):
                columns[name] = self._numbers_or_times(name, column, rows)
        batch = batch._replace(**columns)
        for row in np.flatnonzero((batch.kind == Kind.VOTE) & (batch.status == Word.DELETED))[:1]:
            raise BadLine(
                line[row],
                "the status 'deleted' on a vote may mean the vote or, for good, its comment. "
                f"Write a vote of 0, or a row of the type 'comment'. {ignoring('status')}",
            )
        return batch._replace(versioned=cells["version"].given & rows) if "version" in cells else batch

    def _numbers_or_times(self, name: str, column: Cells, rows: Flags) -> Ints:
        parse: Versions | CreatedTimes = self._versions if name == "version" else self._times
        may_be_numbers = name == "created" or self._versions.may_be_numbers
        if not may_be_numbers or (numbers := column.plain_numbers(rows)) is None:
            return column.times(rows, parse, self._layout.zone)
        parse.saw_numbers(numbers)
        return numbers

    def _with_counts(self, batch: Batch, cells: dict[str, Cells], line: Ints) -> Batch:
        rows = batch.kind == Kind.COUNTS
        if not rows.any():
            return batch
        up, down, total = (_count(name, cells.get(name), rows, line) for name in _COUNTS)
        if self._layout.has_no_downvotes:
            down = np.where(rows, 0, UNSET)
        has_total = (total != UNSET) & (up != UNSET)
        down = np.where(has_total & (down == UNSET), total - up, down)
        for row in np.flatnonzero(has_total & ((down < 0) | (up + down != total)))[:1]:
            cause = f"the total {total[row]} is not the {up[row]} upvotes plus the downvotes"
            raise BadLine(line[row], f"{cause}. It must be the number of all votes, not a net score")
        return batch._replace(up=up, down=down)

    def _threads(self, cells: dict[str, Cells], about: Flags, line: Ints) -> Texts:
        """`about` are the rows that need one."""
        threads = cells["thread"].texts() if "thread" in cells else Texts.absent(len(line))
        named = threads.size != ABSENT
        if not self._knows_thread and about.any():
            has_column = "thread" in self._layout.places(self._header) or named[about.argmax()]
            self._knows_thread, self._only_thread = True, self._layout.only_thread(bool(has_column))
        if self._only_thread is None:
            return threads
        for row in np.flatnonzero(about & named).tolist():
            if threads.at(row) != self._only_thread.encode():
                raise BadLine(line[row], "this event names a thread, but the first does not")
        return Texts.of([self._only_thread]).take(np.zeros(len(line), np.int64))


def _refuse_strays(cells: dict[str, Cells], kind: Ints, line: Ints) -> None:
    for name, column in cells.items():
        for row in np.flatnonzero(column.given & ~_MAY_GIVE[name][kind])[:1]:
            event = Kind(kind[row]).name.lower()
            raise BadLine(
                line[row], f"a row of the type {event!r} can't have the field `{name}`. {ignoring(name)}"
            )


def _count(name: str, column: Cells | None, rows: Flags, line: Ints) -> Ints:
    if column is None:
        return np.full(len(rows), UNSET)
    if (numbers := column.plain_numbers(rows)) is None:
        numbers = column.parsed(rows, whole_number)
    for row in np.flatnonzero((numbers < 0) & (numbers != UNSET))[:1]:
        cause = "give the number of downvotes" if name == "down" else "this is a net score, not a count"
        raise BadLine(line[row], f"the {name} {numbers[row]} is below 0: {cause}")
    return numbers


def _with_comment_events(chunk: Chunk) -> Chunk:
    """Split each vote or counts that gives fields of its comment into two events."""
    batch, line = chunk
    gives = (batch.parent.size != ABSENT) | (batch.status != Word.ABSENT)
    splits = (batch.kind <= Kind.COUNTS) & (gives | (batch.pinned != UNSET) | (batch.created != UNSET))
    if not splits.any():
        return chunk
    rows = np.repeat(np.arange(len(line)), 1 + splits)
    batch = Batch._make(column.take(rows) for column in batch)
    second = np.flatnonzero(rows[1:] == rows[:-1]) + 1
    first = second - 1
    batch.parent.size[first], batch.status[first] = ABSENT, Word.ABSENT
    batch.pinned[first] = batch.created[first] = UNSET
    # A vote's version and force are its own. Counts have no use for force, so theirs is the comment's.
    batch.force[second[batch.kind[second] == Kind.VOTE]] = batch.version[second] = UNSET
    batch.kind[second], batch.voter.size[second], batch.versioned[second] = Kind.COMMENT, ABSENT, False
    return Chunk(batch, line[rows])

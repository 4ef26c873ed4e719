"""A CSV file's rows as events."""

from collections.abc import Iterator

import numpy as np

from betarank.columns.arrays import Flags, Ints
from betarank.columns.texts import Texts
from betarank.events.batch import UNSET, Batch, Kind, Word
from betarank.events.check import check
from betarank.events.types import EVENTS
from betarank.files.cells import Cells
from betarank.files.counts import CountsTable
from betarank.files.header import read_header
from betarank.files.layout import Layout
from betarank.files.lines import BadLine, Chunk, Lines
from betarank.files.numbers import CreatedTimes, Versions, whole_number
from betarank.files.rows import read_rows

_KINDS = {event.kind.name.lower(): event.kind for event in EVENTS}
_MODES = Word.RETRACT, Word.ANONYMISE
_WORDS: dict[str, dict[str, int]] = {
    "status": {word.name.lower(): word for word in Word if word not in (Word.ABSENT, *_MODES)},
    "mode": {word.name.lower(): word for word in _MODES},
}
_TRUTHS = {"true": 1, "false": 0, "1": 1, "0": 0, "yes": 1, "no": 0, "t": 1, "f": 0}


def read_table(lines: Lines, layout: Layout) -> Iterator[Chunk]:
    header = read_header(lines, layout)
    typed = "type" in header.place
    voters_only = "comment" not in header.place and ("status" not in header.place or "voter" in header.place)
    thread = layout.only_thread("thread" in header.place or voters_only)
    versions, times, counts = Versions(layout.zone), CreatedTimes(layout.zone, layout.warn), CountsTable()
    for rows in read_rows(lines, header):
        cells = {name: Cells(name, column, rows.line) for name, column in rows.cells.items()}
        kind, created = _kinds(cells), cells.pop("created", None)
        batch = _batch(cells, kind, versions)
        if created:
            dated = kind == Kind.COMMENT if typed else kind != Kind.SKIP
            batch = batch._replace(created=_created(created, dated, times))
        if thread is not None:
            batch = batch._replace(thread=Texts.of([thread]).take(np.zeros(len(rows.line), np.int64)))
        chunk = _checked(Chunk(batch, rows.line))
        if not typed and "up" in cells:
            counts.add(chunk)
        yield chunk
        if not typed and ("parent" in cells or created):
            yield _checked(_declarations(chunk))
    counts.check()


def _kinds(cells: dict[str, Cells]) -> Ints:
    """A row with no type is a vote, or counts if it has those and no vote. An empty one is skipped."""
    used = np.logical_or.reduce([column.given for column in cells.values()])
    kind = np.where(used, Kind.VOTE if "vote" in cells or "up" not in cells else Kind.COUNTS, Kind.SKIP)
    if "type" not in cells:
        return kind
    if "up" in cells and "vote" in cells:
        kind[cells["up"].given & ~cells["vote"].given] = Kind.COUNTS
    hint = ". To ignore this column add --columns type="
    return np.where(cells["type"].given, cells["type"].words(used, _KINDS, Kind.SKIP, hint), kind)


def _batch(cells: dict[str, Cells], kind: Ints, versions: Versions) -> Batch:
    batch = Batch.blank(len(kind))._replace(kind=kind)
    for name, column in cells.items():
        # As in JSON, a field is ignored in an event of a kind that doesn't have it.
        rows = np.isin(
            kind, [event.kind for event in EVENTS if name in event.__struct_fields__], kind="table"
        )
        if name in ("thread", "comment", "voter", "parent"):
            batch = batch._replace(**{name: column.texts()})  # type: ignore[arg-type]
        elif name != "type":
            batch = batch._replace(**{name: _numbers(name, column, rows, versions)})  # type: ignore[arg-type]
    return batch._replace(versioned=batch.version != UNSET)


def _numbers(name: str, column: Cells, rows: Flags, versions: Versions) -> Ints:
    if name in _WORDS:
        return column.words(rows, _WORDS[name], Word.ABSENT)
    if name in ("pinned", "force"):
        return column.words(rows, _TRUTHS, UNSET)
    numbers = column.plain_numbers(rows) if name != "version" or versions.may_be_numbers else None
    if numbers is None:
        return column.parsed(rows, versions if name == "version" else whole_number)
    if name == "version" and (numbers != UNSET).any():
        versions.saw_number()
    return numbers


def _created(column: Cells, rows: Flags, times: CreatedTimes) -> Ints:
    if (numbers := column.plain_numbers(rows)) is None:
        return column.parsed(rows, times)
    times.saw_number(int(numbers.max(initial=0)))
    return numbers


def _declarations(chunk: Chunk) -> Chunk:
    """`comment` events for the votes or counts that give their comment's parent or time."""
    batch, line = chunk
    kind = np.where((batch.parent.size > 0) | (batch.created != UNSET), Kind.COMMENT, Kind.SKIP)
    fields = {name: getattr(batch, name) for name in ("thread", "comment", "parent", "created")}
    return Chunk(Batch.blank(len(line))._replace(kind=kind, **fields), line)


def _checked(chunk: Chunk) -> Chunk:
    if rejects := check(chunk.batch):
        raise BadLine(chunk.line[rejects[0].index], rejects[0].message)
    return chunk.take(chunk.batch.kind != Kind.SKIP)

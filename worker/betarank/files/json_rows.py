"""JSON objects as rows, and the lines of a JSON Lines file as events."""

import json
import re
import shlex
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.texts import ABSENT, Texts
from betarank.events.batch import UNSET, Batch, Kind, Word
from betarank.events.decode import decode
from betarank.files.cells import Rows
from betarank.files.hints import missing_columns, warn_of_unused
from betarank.files.layout import Layout
from betarank.files.lines import BadLine, Chunk, Lines, as_bytes
from betarank.files.table import Table
from betarank.files.values import cells_of_values

# Objects decoded at once. So many stay in cache.
CHUNK_OBJECTS = 4000
_LIST_OF_OBJECTS = re.compile(r'"(\w+)"\s*:\s*\[\s*{')

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def read_json_lines(lines: Lines, layout: Layout) -> Iterator[Chunk]:
    """While the lines are events just as the topic takes them, they go straight to the worker's decoder."""
    table, objects, pieces = Table(layout), Objects(layout), _pieces(lines)
    may_be_events = not layout.columns and not layout.votes and layout.thread is None
    for values, line in pieces:
        if not may_be_events or (batch := _as_events(values)) is None:
            pieces = chain([(values, line)], pieces)
            break
        objects.has_started = True
        yield table.passed(Chunk(batch, line))
    yield from table.read(objects.rows(_decoded(values, line), line) for values, line in pieces)


def one_object(start: str) -> BadLine:
    """For a file that begins so, and is a document and not a list of rows."""
    key = max(_LIST_OF_OBJECTS.findall(start), key=lambda key: key in ("comments", "votes"), default="")
    way = f"If its rows are under {key!r}, take them out" if key else "Put each object on one line"
    path = shlex.quote(f".{key}[]" if key else ".")
    cause = "this is one JSON object, but rows must be an array of objects, or one object on each line"
    return BadLine(1, f"{cause}. {way} with: jq -c {path}")


def _pieces(lines: Lines) -> Iterator[tuple[Texts, Ints]]:
    """The lines that are not blank, and their numbers."""
    while True:
        first, block = lines.number, lines.block()
        if not block:
            return
        values = Texts.split(as_bytes(block[:-1]))
        filled = values.size > 0
        for row in np.flatnonzero(filled)[values.data[values.start[filled]] != ord("{")].tolist():
            filled[row] = bool(values.at(row).strip())
        rows = np.flatnonzero(filled)
        for start in range(0, len(rows), CHUNK_OBJECTS):
            some = rows[start : start + CHUNK_OBJECTS]
            yield values.take(some), first + some


def _as_events(values: Texts) -> Batch | None:
    """The events, unless the decoder refuses any or may have ignored a key. Each key has a colon."""
    batch, rejects = decode(values)
    given = [
        batch.kind != Kind.VOTE,
        batch.versioned,
        *(texts.size != ABSENT for texts in (batch.thread, batch.comment, batch.voter, batch.parent)),
        *(words != Word.ABSENT for words in (batch.status, batch.mode)),
        *(each != UNSET for each in (batch.vote, batch.previous, batch.up, batch.down)),
        *(each != UNSET for each in (batch.pinned, batch.created, batch.force)),
    ]
    colons = np.count_nonzero(values.data[values.start[0] : values.start[-1] + values.size[-1]] == ord(":"))
    return None if rejects or sum(map(np.count_nonzero, given)) != colons else batch


def _decoded(values: Texts, line: Ints) -> list[dict[str, Any]]:
    objects: list[dict[str, Any]] = []
    try:
        objects.extend(map(_decode_object, values.lines()))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadLine(line[len(objects)], f"each line must be one JSON object in UTF-8: {error}") from None
    return objects


class Objects:
    """Makes rows of one file's objects. The keys of the first few stand for a header in hints."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.has_started = False

    def rows(self, objects: list[dict[str, Any]], line: Ints) -> Rows:
        keys = sorted(set().union(*objects))
        if not self.has_started:
            self.has_started = True
            self._check_start(objects, line)
        cells = {}
        for field, places in self._layout.places(keys).items():
            values = _values(field, [keys[place] for place in places], objects, line)
            if field == "voter" and "" in values:  # As the worker does, or the vote would be anonymous.
                raise BadLine(line[values.index("")], "`voter` is empty: for none, write null")
            cells[field] = cells_of_values(field, values, line)
        return Rows(cells, line)

    def _check_start(self, objects: list[dict[str, Any]], line: Ints) -> None:
        keys = list(dict.fromkeys(chain.from_iterable(objects)))
        if fault := missing_columns("the JSON", keys, self._layout):
            if len(objects) == 1 and _LIST_OF_OBJECTS.search(text := json.dumps(objects)):
                raise one_object(text)
            raise BadLine(line[0], fault)
        warn_of_unused(keys, self._layout)


def _values(field: str, keys: list[str], objects: list[dict[str, Any]], line: Ints) -> list[Any]:
    """A field's values. Objects may spell its key in different ways, but each only in one."""
    absent = "" if field in ("parent", "type") else None  # For these two, null is not the same as absent.
    if len(keys) == 1:
        return [each.get(keys[0], absent) for each in objects]
    values = []
    for each, number in zip(objects, line.tolist(), strict=True):
        if len(own := [key for key in keys if key in each]) > 1:
            raise BadLine(number, f"it has both {own[0]!r} and {own[1]!r}. Which is the {field}?")
        values.append(each[own[0]] if own else absent)
    return values

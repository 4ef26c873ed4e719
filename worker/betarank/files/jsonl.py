"""A JSON Lines file's lines as events."""

import functools
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from betarank.columns.texts import Texts
from betarank.errors import BadInput
from betarank.events.batch import UNSET, Batch, Kind
from betarank.events.decode import decode
from betarank.files.layout import Layout
from betarank.files.lines import BadLine, Chunk, Lines, as_bytes
from betarank.files.numbers import CreatedTimes, Versions, whole_number

# Lines. The decoder's objects for this many stay in cache.
_CHUNK_LINES = 4000
# Sets of keys whose fields are remembered. A file has a few, unless its keys are data.
_SHAPES_KEPT = 256
_NUMBERS = ("vote", "previous", "up", "down", "version")
# On a line with no type, as in a CSV file, these are about the comment and make an event of their own.
_DECLARED = ("parent", "created")

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def read_json_lines(lines: Lines, layout: Layout) -> Iterator[Chunk]:
    """Lines that are events as they stand go straight to the worker's decoder. Others are reshaped first."""
    shape = _Shape(layout)
    while True:
        first, block = lines.number, lines.block()
        if not block:
            return shape.check_columns()
        values = Texts.split(as_bytes(block[:-1]))
        for start in range(0, len(values.size), _CHUNK_LINES):
            yield _chunk(values.take(slice(start, start + _CHUNK_LINES)), first + start, shape)


def _chunk(values: Texts, first: int, shape: "_Shape") -> Chunk:
    if shape.as_on_the_topic:
        batch, rejects = decode(values)
        if not rejects and not _may_declare(values, batch):
            shape.times.saw_number(int(batch.created.max(initial=UNSET)))
            if batch.versioned.any():
                shape.versions.saw_number()
            return Chunk(batch, first + np.arange(len(values.size)))
    numbered = enumerate(values.joined().split(b"\n"), first)
    events = [(at, event) for at, value in numbered if value.strip() for event in shape.events(value, at)]
    line = np.array([at for at, _ in events], np.int64)
    batch, rejects = decode(Texts.of_bytes([event for _, event in events]))
    if rejects:
        raise BadLine(line[rejects[0].index], rejects[0].message)
    return Chunk(batch, line)


def _may_declare(values: Texts, batch: Batch) -> bool:
    votes = values.take(np.flatnonzero(batch.kind == Kind.VOTE)).joined()
    return any(f'"{name}"'.encode() in votes for name in _DECLARED)


class _Shape:
    """Renames fields, fills in the thread and reads times. The first event stands for a header."""

    def __init__(self, layout: Layout) -> None:
        self.versions, self.times = Versions(layout.zone), CreatedTimes(layout.zone, layout.warn)
        self._layout = layout
        self._keys_of = functools.lru_cache(_SHAPES_KEPT)(self._find_keys)
        self._unseen = {name: column for name, column in layout.columns.items() if column}
        self._started = False
        self._own_names = False
        self._thread: str | None = None

    @property
    def as_on_the_topic(self) -> bool:
        return self._own_names and self.versions.may_be_numbers

    def events(self, value: bytes, line: int) -> list[bytes]:
        try:
            record = _decode_object(value)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise BadLine(line, f"each line must be one JSON object in UTF-8: {error}") from None
        keys = self._keys_of(tuple(record))
        event = record if self._own_names else {name: record[key] for name, key in keys.items()}
        if not self._started and event.get("type") not in ("erase", "voter"):
            self._started, self._thread = True, self._layout.only_thread("thread" in event)
            self._own_names = (
                self._thread is None and not self._layout.columns and [*keys] == [*keys.values()]
            )
            self._layout.warn_of_unused(list(record))
        if self._thread is not None and event.setdefault("thread", self._thread) != self._thread:
            raise BadLine(line, "this event names a thread, but the first does not")
        is_typed = event.get("type") is not None
        for name in _NUMBERS if is_typed and event["type"] != "comment" else (*_NUMBERS, "created"):
            if (number := event.get(name)) is not None:
                event[name] = self._number(name, number, line)
        if is_typed:
            return [msgspec.json.encode(event)]
        if event.get("vote") is None and "up" in event:
            event["type"] = "counts"
        if declared := {name: event[name] for name in _DECLARED if event.get(name) not in (None, "")}:
            declared |= {"type": "comment", "thread": event.get("thread"), "comment": event.get("comment")}
        return list(map(msgspec.json.encode, [event, declared] if declared else [event]))

    def _number(self, name: str, value: object, line: int) -> object:
        """Numbers may be texts, and whole floats. Any other value is left for the decoder to refuse."""
        if type(value) is float and value.is_integer() and abs(value) < 2**53:
            value = int(value)
        try:
            if type(value) is str:
                if name == "created":
                    return self.times(value) if value else None
                return self.versions(value) if name == "version" else whole_number(value)
            if name == "created" and type(value) is int:
                self.times.saw_number(value)
            if name == "version":
                self.versions.saw_number()
        except ValueError as error:
            raise BadLine(line, f"the {name} {str(value)[:60]!r} {error}") from None
        return value

    def check_columns(self) -> None:
        for column in self._unseen.values():
            raise BadInput(f"--columns names {column!r}, but no event has it")

    def _find_keys(self, keys: tuple[str, ...]) -> dict[str, str]:
        """The key of each field. Of two that differ only in case, the lower-case one, as in the worker."""
        places = self._layout.places(keys)
        self._unseen = {name: column for name, column in self._unseen.items() if name not in places}
        return {name: max(keys[place] for place in found) for name, found in places.items()}

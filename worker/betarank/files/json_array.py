"""A JSON array's objects as rows. The standard library decodes one at a time, in bounded memory."""

import io
import json
import re
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, NoReturn

import numpy as np

from betarank.files.cells import Rows
from betarank.files.json_rows import CHUNK_OBJECTS, Objects
from betarank.files.layout import Layout
from betarank.files.lines import LINE_CHARACTERS_MAX, BadLine, Chunk, text_of
from betarank.files.table import Table

# What stands before the first object, before each other one, and after the last.
_OPENING, _COMMA, _CLOSING = (re.compile(each) for each in (r"\s*\[\s*(?=[{\]])", r"\s*,\s*", r"\s*\]\s*\Z"))
_EACH = "each item of the array must be one JSON object"


def is_array(start: str) -> bool:
    return bool(_OPENING.match(start))


def read_json_array(file: io.BufferedReader, layout: Layout) -> Iterator[Chunk]:
    with text_of(file) as text:
        yield from Table(layout, unit="row").read(_rows(_objects(text), Objects(layout)))


def _rows(items: Iterator[dict[str, Any]], objects: Objects) -> Iterator[Rows]:
    first = 1
    while some := list(islice(items, CHUNK_OBJECTS)):
        yield objects.rows(some, np.arange(first, first + len(some)))
        first += len(some)


def _objects(text: io.TextIOBase) -> Iterator[dict[str, Any]]:
    """An object may be as long as a line, so at least that much of the text is always at hand."""
    decode = json.JSONDecoder(parse_constant=_refuse).raw_decode
    held, at, before = "", 0, _OPENING
    for row in count(1):
        if len(held) - at < LINE_CHARACTERS_MAX and (more := text.read(2 * LINE_CHARACTERS_MAX)):
            held, at = held[at:] + more, 0
        gap = before.match(held, at)
        if not gap or (row == 1 and held[gap.end()] == "]"):
            if _CLOSING.match(held, gap.end() if gap else at) and not text.read(1):
                return
            raise BadLine(row, "the JSON array is cut short here, lacks a comma, or has text after its end")
        try:
            item, at = decode(held, gap.end())
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)  # Its line and column would be those of what is held.
            raise BadLine(row, f"{_EACH} of at most {LINE_CHARACTERS_MAX:,} characters: {cause}") from None
        if type(item) is not dict:
            raise BadLine(row, _EACH)
        before = _COMMA
        yield item


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")

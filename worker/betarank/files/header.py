"""Finding a CSV file's header below its titles and notes."""

import csv
import re
from itertools import chain, pairwise
from typing import NamedTuple

from betarank.errors import BadInput
from betarank.files.hints import places_in_header
from betarank.files.layout import Layout, fold
from betarank.files.lines import LINE_CHARACTERS_MAX, BadLine, Lines

# Lines. A title and a few notes fit above the header.
HEADER_LINES_MAX = 100

SECOND_HEADER = "this is a second header. Give each export by itself, or join them under one header"

_DELIMITERS = ",;\t|"


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    place: dict[str, int]
    """The column of each field that the file has."""


def read_header(lines: Lines, layout: Layout) -> Header:
    """Take the line and the delimiter that name the most fields, and leave `lines` just after that line."""
    csv.field_size_limit(LINE_CHARACTERS_MAX)
    first = lines.number
    head = [lines.line() for _ in range(HEADER_LINES_MAX)]
    candidates = [(at, each, _split(line, each)) for at, line in enumerate(head) for each in _DELIMITERS]
    at, delimiter, _ = max(candidates, key=lambda each: (len(layout.places(each[2])), len(set(each[2]))))
    lines.put_back("".join(head[at:]))
    names, above = next_row(lines, delimiter), head[:at]
    if any(_has_a_table([_split(line, each) for line in above], layout) for each in _DELIMITERS):
        raise BadLine(first + at, SECOND_HEADER)
    try:
        header = Header(delimiter, names, places_in_header(names, layout))
    except BadInput as error:
        raise BadLine(first + at, str(error)) from None
    for number, line in enumerate(above, first):
        if _is_a_row(_split(line, delimiter), header, layout):
            raise BadLine(number, f"this looks like a row, but the header is below it, on line {first + at}")
    return header


def next_row(lines: Lines, delimiter: str) -> list[str]:
    number, line = lines.number, lines.line()
    row = _split(line, delimiter)
    if not row or not row[-1].endswith("\n"):
        return row
    try:  # The cell goes on below. Only a proper end shows that its quote was not a stray one.
        rest = chain([line], iter(lines.line, ""))
        return next(csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise BadLine(number, "a quote opens a cell here and is not properly closed") from None


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _has_a_table(rows: list[list[str]], layout: Layout) -> bool:
    """Whether some line names fields, and has a row under it. Titles and notes don't."""
    for names, below in pairwise(row for row in rows if "".join(row).strip()):
        found = layout.places(names)
        if len(names) == len(below) > 1:
            counted = [below[found[name][0]] for name in ("vote", "up") if name in found]
            if len(found) > 1 or any(map(_is_a_number, counted)):
                return True
    return False


def _is_a_row(cells: list[str], header: Header, layout: Layout) -> bool:
    if len(cells) != len(header.names):
        return False
    if "vote" in header.place:
        return fold(cells[header.place["vote"]]) in {*layout.votes, "1", "-1"} - {"", "*"}
    counts = [cells[header.place[name]] for name in ("up", "down", "total") if name in header.place]
    return len(counts) > 1 and all(map(_is_a_number, counts))


def _is_a_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*-?[0-9]+\s*", cell))

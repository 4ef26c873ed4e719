"""The one reader of files behind `rank`, `send` and `evaluate`. The content tells the format."""

import io
import re
from collections.abc import Iterator

from betarank.errors import BadInput
from betarank.files.csv_rows import read_rows
from betarank.files.header import read_header
from betarank.files.json_array import is_array, read_json_array
from betarank.files.json_rows import one_object, read_json_lines
from betarank.files.layout import Layout
from betarank.files.lines import BadLine, Chunk, LongLine, lines_of, naming
from betarank.files.packing import unpacked
from betarank.files.table import Table

# How some files begin that hold rows in a form that we don't read.
_OTHER_FORMATS = {
    rb"PK\x03\x04": "this is a zip archive or a spreadsheet. Unpack it, or save it as CSV UTF-8",
    rb"7z\xbc\xaf": "this is a 7z archive. Unpack it",
    rb"SQLite format 3\0": "this is an SQLite database. Give it as sqlite:///FILE, with --query",
    rb"(\xef\xbb\xbf)?<\?xml": "this is XML. Convert it to CSV or JSON Lines",
    rb"(?s).{0,15}\0": "this is not UTF-8 text. Save a spreadsheet or a UTF-16 file as CSV UTF-8",
}
# The second form has a title above the objects, which is refused.
_OBJECTS = re.compile(r'\s*{|(.*\n){1,3}{ ?"[^"]')
# An object that goes on below its first line.
_DOCUMENT = re.compile(r'\s*{((.*[{,])? *[\r\n]+\s*"|.*\[ *[\r\n])')


def read(file: io.BufferedReader, name: str, layout: Layout) -> Iterator[Chunk]:
    """The file's events, checked and in order. The first fault is a `BadInput` with its place and cause."""
    with naming(name):
        head, content = unpacked(file)
    start = head.decode("utf-8-sig", "replace")
    if head.startswith(b"PAR1\x15"):
        from betarank.files.parquet import read_parquet

        with naming(name, "row"):
            yield from read_parquet(content, layout)
    elif is_array(start):
        with naming(name, "row"):
            yield from read_json_array(content, layout)
    else:
        with naming(name), lines_of(content) as lines:
            _refuse_other_formats(head, start)
            if _OBJECTS.match(start):
                try:
                    yield from read_json_lines(lines, layout)
                except LongLine as error:
                    raise one_object(start) if error.line == 1 else error from None
            else:
                header = read_header(lines, layout)
                yield from Table(layout, header.names).read(read_rows(lines, header))


def _refuse_other_formats(head: bytes, start: str) -> None:
    if not start.strip():
        raise BadInput("it is empty")
    for magic, cause in _OTHER_FORMATS.items():
        if re.match(magic, head):
            raise BadLine(1, cause)
    if _DOCUMENT.match(start):
        raise one_object(start)

"""The one reader behind `rank`, `send` and `evaluate`."""

import io
import re
from collections.abc import Iterator

from betarank.errors import BadInput
from betarank.files.layout import Layout
from betarank.files.lines import BadLine, Chunk, Lines, lines_of


def read(file: io.BufferedReader, name: str, layout: Layout) -> Iterator[Chunk]:
    """The file's events, checked and in order. The first fault is a `BadInput` with its line and cause."""
    with lines_of(file, name) as lines:
        yield from (chunk for chunk in _read_either(lines, layout) if len(chunk.line))


def _read_either(lines: Lines, layout: Layout) -> Iterator[Chunk]:
    start = lines.block()
    lines.put_back(start)
    if not start.strip():
        raise BadInput("it is empty")
    if "\0" in start[:16]:
        raise BadLine(1, "this is not UTF-8 text. Save a spreadsheet or a UTF-16 file as CSV UTF-8")
    if re.match(r"\s*\[\s*[{\]]", start):
        raise BadLine(1, "this is a JSON array, not JSON Lines. Convert it with: jq -c '.[]'")
    if re.match(r'\s*{|(.*\n){1,3}{ ?"[^"]', start):  # The second form has a title, which is refused.
        from betarank.files.jsonl import read_json_lines

        return read_json_lines(lines, layout)
    from betarank.files.table import read_table  # Loads pyarrow.

    return read_table(lines, layout)
